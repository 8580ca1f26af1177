"""A workspace in which Dev has only fallback values, QA replaces some of them, and Prod gets none."""

DB, JOB = "schemas/db.yaml", "schemas/jobs/load.yaml"
FILES = {
    DB: """\
variables:
  host: {per_environment: true}
  password: {secret: true}
  pool: {type: int, default: 1}
  level: {default: warn}
fallback:
  from: Default
  except: [Prod]
  values:
    host: dev-db
    password: {env: DEV_PASSWORD}
    level: debug
""",
    JOB: """\
uses: [db]
variables:
  batch: {type: int, default: 10}
fallback:
  except: [Prod]
  values:
    batch: 50
    db.pool: 7
""",
    "environments/Dev.yaml": "fallbacks: true\n",
    "environments/QA.yaml": "fallbacks: true\n",
    "environments/Prod.yaml": "fallbacks: true\n",
    "environments/QA/db.yaml": "host: qa-db\n",
    "environments/QA/jobs/load.yaml": "batch: 60\n",
    "environments/Prod/db.yaml": "host: prod-db\npassword: {env: PROD_PASSWORD}\n",
}


def replaced(path, old, new):
    assert old in FILES[path]
    return FILES | {path: FILES[path].replace(old, new)}
