"""What `packages/client` declares, and a job that exercises an installation of it."""

import tomllib

from tests.support.shared import ROOT

FOLDER = "packages/client"
_DECLARED = tomllib.loads((ROOT / FOLDER / "pyproject.toml").read_text())
PROJECT = _DECLARED["project"]
LEFT_OUT = [f"configsvc/{package}/" for package in _DECLARED["tool"]["hatch"]["build"]["hooks"]["custom"]["without"]]

FILES = {
    "schemas/db.yaml": """
        variables:
          host: {pattern: "[a-z]+"}
          port: {type: port, default: 5432}
          password: {secret: true}
        rules:
          - check: port != 1
        """,
    "schemas/jobs/load.yaml": "uses: [db]\nvariables:\n  last_id: {type: int, default: 0, state: true}\n",
    "schemas/jobs/report.yaml": "uses: [db]\n",
    "environments/Prod/db.yaml": "host: one\npassword: {env: SERVER_SECRET}\n",
}


def is_shipped(path):
    return not path.startswith(tuple(LEFT_OUT))


def check_a_runners_day(ctx):
    """`ctx` runs a command with CTX_ENV=Prod against a server that has FILES, and returns its Result."""

    def ok(*args):
        result = ctx(*args)
        assert result.status == 0, result.err
        return result

    job = 'ctx var set seen=yes && ctx return last_id=7 && ctx get host && echo "$password"'
    assert ok("run", "--job=load", "--", "sh", "-c", job)[1:3] == ("one\n********\n", "")
    assert ok("export", "--job=load", "--format=json", "--mask").json["last_id"] == 7
    assert "environments/Prod/db.yaml:1" in ok("explain", "db.host").out
    assert "load" in ok("runs", "list").out
    assert "last_id" in ok("state", "list").out
    assert "port != 1" in ctx("export", "--job=load", "--set=port=1").err
