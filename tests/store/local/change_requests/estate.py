"""Production extends Base. Development stands alone."""

import pytest

from configsvc.model.problems import Refusal

SCHEMA = "schemas/db.yaml"
BASE, DEV, PROD = (f"environments/{name}/db.yaml" for name in ("Base", "Development", "Production"))
SETTINGS = "environments/Production.yaml"
FILES = {
    SCHEMA: """\
variables:
  pool: {type: int, default: 4}
  floor: {type: int, default: 1}
  port: {type: int, default: 5432}
  area: {default: core}
  hidden: {default: x, export: false}
  doubled: {type: int, default: 2}
  password: {secret: true, required: false}
rules:
  - {check: pool > floor, environments: [Production]}
""",
    "schemas/mail.yaml": "variables:\n  host: {default: relay}\n",
    "schemas/jobs/load.yaml": "uses: [db]\n",
    "schemas/jobs/report.yaml": "uses: [db]\n",
    BASE: "area: base\n",
    DEV: "pool: 2\n",
    SETTINGS: "extends: Base\n",
    PROD: "pool: 10\n",
}


def edited(old, new):
    assert old in FILES[SCHEMA]
    return {SCHEMA: FILES[SCHEMA].replace(old, new)}


def renamed(name):
    moved = {path.replace("Production", name): FILES[path] for path in (SETTINGS, PROD)}
    return {SETTINGS: None, PROD: None} | moved | edited("Production", name)


def refusal(action, *arguments):
    with pytest.raises(Refusal) as refused:
        action(*arguments)
    return refused.value.problems[0].code
