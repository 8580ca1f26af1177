"""A workspace of parents and children, and shell scripts as their jobs."""

import os
from pathlib import Path

from tests.support.workspaces import CTX

SECRET = "canary-7ree-4711"
ENVIRON = {"PATH": f"{Path(CTX).parent}{os.pathsep}{os.environ['PATH']}", "DB_SECRET": SECRET, "CTX_AUTHOR": "etl"}

FILES = {
    "schemas/db.yaml": """
        variables:
          host: {default: db1}
          pool: {type: int, default: 1}
          url: {default: {template: "pg://${host}"}}
          password: {secret: true, default: {env: DB_SECRET}}
    """,
    "schemas/ftp.yaml": "variables: {host: {default: ftp1}}",
    "schemas/jobs/parent.yaml": """
        uses: [db]
        variables:
          name: {parameter: true, required: false}
          batch: {type: int, default: 10}
          started: {type: datetime, default: {expr: run.now}}
    """,
    "schemas/jobs/child.yaml": """
        uses: [db]
        variables:
          name: {parameter: true, required: false}
          batch: {type: int, default: 20}
          started: {type: datetime, default: {expr: run.now}}
        returns:
          nb_line: {type: int, min: 0}
          note: {required: false}
    """,
    "schemas/jobs/upload.yaml": "uses: [ftp]",
    "schemas/jobs/fixed.yaml": "variables: {name: {default: kept, locked: true}}",
    "schemas/jobs/pay.yaml": """
        uses: [db]
        variables:
          EMP_ID: {type: int, parameter: true}
          EMP_NAME: {parameter: true}
          EMP_SALARY: {type: int, parameter: true, thousands: ","}
        rules: [{check: EMP_SALARY > 0}]
        returns: {id: {type: int}}
    """,
    "environments/Dev.yaml": "",
    "environments/Test.yaml": "",
    "environments/Dev/customers/acme.yaml": "db.host: acme-db",
    "environments/Dev/customers/globex.yaml": "db.host: globex-db",
}
# CEL is slow to load, and one test needs the time.
TIMED = {path: FILES[path] for path in ("schemas/jobs/parent.yaml", "schemas/jobs/child.yaml")}
FILES |= {
    path: "".join(line for line in text.splitlines(True) if "run.now" not in line) for path, text in TIMED.items()
}


def run(folder, script, *flags, job="parent", env=None, **options):
    selection = ("--env", "Dev", *(("--job", job) if job else ()))
    return folder.spawn("run", *selection, *flags, "--", "sh", "-ec", script, env=ENVIRON | (env or {}), **options)


def lines(result):
    assert result.status == 0, result.err
    return result.out.splitlines()
