"""The recipes in examples/ work against a real server, and the manual shows them as they are."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.processes import program
from tests.support.servers import CANARY
from tests.support.shared import ROOT
from tests.support.workspaces import CTX, clean_environ

EXAMPLES = ROOT / "examples"
URL = "jdbc:postgresql://hr.prod.example.com:5432/hr"


@pytest.fixture
def run(example, server, tmp_path):
    """Runs a command as a runner of the example, whose password is the server's."""
    files = {path: text for path, text in example.tree().items() if path.endswith(".yaml")}
    files["environments/Production/hr_db.yaml"] = (
        "host: hr.prod.example.com\nuser: etl\npassword: {env: SERVER_SECRET}\n"
    )
    project = server.project().publish(files).allow("Production", "env:SERVER_SECRET")
    environ = project.environ | {
        "CTX_TOKEN": project.new_token("runner", environments=["Production"], jobs=["load_employees"]),
        "CTX_ENV": "Production",
        "CTX_CACHE_DIR": str(tmp_path / "cache"),
        "PATH": os.pathsep.join([str(Path(CTX).parent), os.environ["PATH"]]),
    }
    return lambda *words: subprocess.run(
        words, cwd=tmp_path, env=clean_environ(environ), capture_output=True, text=True
    )


def test_cron(run):
    job = ["sh", "-c", 'echo "$ETL_JDBC_URL $ETL_PASSWORD ${CTX_TOKEN-no token}"; exit 7']

    started, refused = (run(EXAMPLES / "cron.sh", name, *job) for name in ("load_employees", "archive_files"))

    assert (started.returncode, started.stdout) == (7, f"{URL} {CANARY} no token\n")
    assert (refused.returncode, refused.stdout) == (4, "")


def test_java(run):
    java = [program("java"), "-XX:TieredStopAtLevel=1", "-cp", ".", "FetchContext", "Production"]
    assert run(program("javac"), "-J-XX:TieredStopAtLevel=1", "-d", ".", EXAMPLES / "FetchContext.java").returncode == 0

    given, refused = run(*java, "load_employees"), run(*java, "archive_files")

    assert given.stdout == f"Loading from {URL}\n", given.stderr
    assert (refused.returncode, refused.stdout, "HTTP 403" in refused.stderr) == (1, "", True)


@pytest.mark.parametrize("name", ["cron.sh", "FetchContext.java"])
def test_the_manual_shows_the_recipe(name):
    page = (ROOT / "docs/guides/fetching.md").read_text()

    shown = re.search(rf"`examples/{name}`.*?^```\w+\n(.*?)^```", page, re.MULTILINE | re.DOTALL)[1]

    assert " ".join(shown.split()) in " ".join((EXAMPLES / name).read_text().split())
