"""Real DAGs under the scheduler of Airflow 2.10 and of the newest 3, with the client package installed beside it."""

import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
import yaml

from configsvc.model.runs import RunQuery
from configsvc.model.state import StateOwner
from tests.docs.pages import blocks
from tests.support.awkward import AWKWARD
from tests.support.processes import free_port, program, program_in, tethered, wait_until
from tests.support.servers import CANARY
from tests.support.shared import ROOT
from tests.support.workspaces import clean_environ

GUIDE = {block.language: block.text for block in blocks("airflow")}
IMPORTS_IN_VERSION_2 = """\
from airflow.decorators import dag, task
from airflow.hooks.base import BaseHook
from airflow.models import Variable"""
HOST = "hr.prod.example.com"
SECRETS = {
    "PHRASE": 'first "zebra" line\nsecond\\okapi é',
    "NESTED": '{"a": ["hidden-gazelle"]}',
    "WORD": "hidden-wombat",
    "LONGER": "hidden-wombat-and-ibex",
}
MISC = """\
variables:
  count: {type: int, default: 3}
  flag: {type: bool, default: true}
  tags: {type: json, default: {a: [1, "b"]}}
  limit: {type: int, required: false}
  note: {type: string, required: false}
  unreadable: {type: int}
  phrase: {type: string, secret: true}
  nested: {type: json, secret: true}
  word: {type: string, secret: true}
  longer: {type: string, secret: true}
"""
SYNC = """\
uses: [hr_db]
variables:
  attempt: {type: int, default: 0}
  started: {type: string, default: {template: "${run.now}"}}
  mark: {type: int, default: 0, state: true}
returns:
  rows: {type: int}
"""
LATE = "variables:\n  word: {default: new}\n"
OLD_VALUES = {
    "AIRFLOW_VAR_HR_DB.HOST": "old",
    "AIRFLOW_VAR_MISC.NOTE": "old",
    "AIRFLOW_VAR_MISC.UNREADABLE": "old",
    "AIRFLOW_CONN_HR_DB": "postgres://old",
}
FOREIGN_VALUES = {
    "AIRFLOW_VAR_PLAIN": "one",
    "AIRFLOW_VAR_OTHER.NAME": "two",
    "AIRFLOW_CONN_CHAT": "http://chat",
    "AIRFLOW_CONN_LOGS": "http://logs",
}
AIRFLOW_SETTINGS = {
    "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
    "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
    "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
    "AIRFLOW__CORE__PARALLELISM": "2",
    "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "300",
    "AIRFLOW__DATABASE__LOAD_DEFAULT_CONNECTIONS": "false",
    "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.3",
    "AIRFLOW__SCHEDULER__SCHEDULE_AFTER_TASK_EXECUTION": "false",
    "AIRFLOW__SCHEDULER__STANDALONE_DAG_PROCESSOR": "true",
    "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",
    "AIRFLOW__LOGGING__REMOTE_LOG_CONN_ID": "logs",
    "AIRFLOW__API_AUTH__JWT_SECRET": "x" * 64,
    "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "false",
    "AIRFLOW__WORKERS__EXECUTION_API_RETRIES": "1",
    "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "120",
    "SCARF_ANALYTICS": "false",
    "_AIRFLOW__SKIP_DATABASE_EXECUTOR_COMPATIBILITY_CHECK": "1",  # Version 2 would refuse LocalExecutor on SQLite.
}
PREPARE = """\
from airflow.cli.cli_parser import get_parser
for words in ("db migrate", "dags reserialize", "dags trigger load_employees", "dags trigger cases"):
    arguments = get_parser().parse_args(words.split())
    arguments.func(arguments)
"""
"""These commands share a process, since each would spend most of its time importing Airflow."""
TOP_LEVEL_LOOKUP = """\
import os
from unittest.mock import patch
from airflow.models import Variable  # A DAG file.
with patch.dict(os.environ, CTX_TOKEN="ctx_" + "x" * 43):
    Variable.get("hr_db.host")
"""
PRINTING = """\
import sys
try:
    from airflow.sdk import Variable, dag, task
except ImportError:
    from airflow.decorators import dag, task
    from airflow.models import Variable

@task
def show():
    print("out", Variable.get("hr_db.password"))
    print("err", Variable.get("hr_db.password"), file=sys.stderr)

@dag(schedule=None)
def printing():
    show()

printing()
"""


def publish(server):
    files = {
        path.relative_to(ROOT).as_posix(): path.read_text()
        for pattern in ("schemas/**/*.yaml", "environments/Production.yaml", "environments/Production/**/*.yaml")
        for path in ROOT.glob(pattern)
    }
    files["environments/Production/hr_db.yaml"] = hr_db(HOST)
    files["environments/Production/customers/acme.yaml"] += "hr_db.port: 6432\n"
    files["schemas/jobs/sync.yaml"], files["schemas/misc.yaml"] = SYNC, MISC
    files["schemas/awkward.yaml"] = yaml.safe_dump({"variables": {name: {"type": "string"} for name in AWKWARD}})
    files["environments/Production/awkward.yaml"] = yaml.safe_dump({n: {"literal": t} for n, t in AWKWARD.items()})
    files["environments/Production/misc.yaml"] = yaml.safe_dump(
        {name.lower(): {"env": name} for name in (*SECRETS, "UNREADABLE")}
    )
    return server.project().publish(files).allow("Production", "env:SERVER_SECRET")


def hr_db(host):
    return f"host: {host}\nuser: etl\npassword: {{env: SERVER_SECRET}}\n"


def install_client(version, folder):
    """Installs it into a folder, with the libraries at the versions that this Airflow has."""
    uv, python = program("uv"), program_in(version, "python")
    pins = folder / "constraints.txt"
    pins.write_bytes(subprocess.check_output([uv, "pip", "freeze", "--quiet", "--python", python]))
    options = ["--quiet", "--python", python, "--constraint", pins, "--target", folder / "client"]
    subprocess.run([uv, "pip", "install", *options, ROOT / "packages/client"], check=True)
    return folder / "client"


def write_home(version, home):
    (home / "dags").mkdir(parents=True)
    (home / "airflow.cfg").write_text(GUIDE["ini"])
    example = GUIDE["python"]
    if version == "airflow2":
        example = re.sub("from airflow.sdk .*", IMPORTS_IN_VERSION_2, example)
    (home / "dags/load_employees.py").write_text(example)
    (home / "dags/top_level.py").write_text(TOP_LEVEL_LOOKUP)
    shutil.copy(Path(__file__).with_name("airflow_dags.py"), home / "dags")


def query(home, sql):
    with closing(sqlite3.connect(home / "airflow.db", timeout=60)) as database:
        return database.execute(sql).fetchall()


def is_serving(port):
    with suppress(requests.RequestException):
        return requests.get(f"http://127.0.0.1:{port}/execution/health", timeout=5).ok
    return False


def runs(ran, job):
    recorded = ran.project.direct.runs
    return [recorded.get(run.id) for run in recorded.list(RunQuery(job=job))]


@pytest.fixture(scope="module", params=["airflow2", "airflow3"])
def ran(request, server, tmp_path_factory, loopback_only):
    """Runs every DAG once. A new revision is pushed between the two tries of the task `sync`."""
    version, folder = request.param, tmp_path_factory.mktemp("airflow")
    airflow, home, port = program_in(version, "airflow"), folder / "home", free_port()
    project, client = publish(server), install_client(version, folder)
    write_home(version, home)
    (folder / "awkward.json").write_text(json.dumps(AWKWARD))
    with ExitStack() as stack:
        closed = stack.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        environ = clean_environ(project.environ | AIRFLOW_SETTINGS | OLD_VALUES | FOREIGN_VALUES | SECRETS) | {
            "AIRFLOW_HOME": str(home),
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{port}/execution/",
            "CTX_TOKEN": project.new_token("runner", environments=["Production"]),
            "CLOSED_URL": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "UNREADABLE": "not a number",
            "TEST_FOLDER": str(folder),
            "PATH": os.pathsep.join([str(client / "bin"), str(Path(airflow).parent), os.environ["PATH"]]),
            "PYTHONPATH": os.pathsep.join([os.environ["PYTHONPATH"], str(client)]),
        }
        log = stack.enter_context((folder / "airflow.log").open("a"))
        options = {"env": environ, "cwd": folder, "stdout": log, "stderr": log}
        prepared = subprocess.run([program_in(version, "python"), "-c", PREPARE], **options)
        assert prepared.returncode == 0, (folder / "airflow.log").read_text()
        services = []

        def start(*words):
            services.append(stack.enter_context(tethered([airflow, *words], signal.SIGKILL, **options)))

        if version == "airflow3":
            start("api-server", "--apps=execution", "--host=127.0.0.1", f"--port={port}", "--workers=1")
            wait_until(lambda: services[0].poll() is not None or is_serving(port), "the API server answers", 300)
        start("scheduler", "--skip-serve-logs")

        def has_ended():
            assert all(service.poll() is None for service in services), (folder / "airflow.log").read_text()
            if (folder / "sync-1.json").exists() and not (folder / "pushed").exists():
                project.publish(
                    {"environments/Production/hr_db.yaml": hr_db("new.example.com"), "schemas/late.yaml": LATE}
                )
                (folder / "pushed").touch()
            return not query(home, "SELECT 1 FROM dag_run WHERE state IN ('queued', 'running')")

        wait_until(has_ended, "the DAG runs have ended", seconds=600, interval=0.3)
    logs = {path.parent.name.removeprefix("task_id="): "" for path in home.glob("logs/dag_id=*/*/*/*.log")}
    return SimpleNamespace(
        folder=folder,
        airflow=lambda *words: subprocess.run(
            [airflow, *words], env=environ, cwd=folder, capture_output=True, text=True
        ),
        project=project,
        query=lambda sql: query(home, sql),
        saved=lambda name: json.loads((folder / f"{name}.json").read_text()),
        logs={task: "".join(path.read_text() for path in home.glob(f"logs/*/*/task_id={task}/*")) for task in logs},
    )


def test_the_guide_shows_the_example():
    assert GUIDE["python"] == (ROOT / "examples/airflow/load_employees.py").read_text()


def test_only_the_task_in_an_outage_fails(ran):
    states = dict(ran.query("SELECT task_id, state FROM task_instance"))

    assert states == dict.fromkeys(["check", "load", "values", "sync", "command"], "success") | {"outage": "failed"}


def test_the_example(ran):
    assert f"etl logs in to {HOST} with ***" in ran.logs["check"]
    assert "Loading from jdbc:postgresql://" in ran.logs["load"]
    [run] = runs(ran, "load_employees")
    assert (run.status, [result.values for result in run.details.results]) == (0, [{"nb_line": 42}])


def test_values_arrive_unchanged_and_other_names_fall_through(ran):
    values = ran.saved("values")
    del values["invalid"]

    assert values == {
        "awkward": AWKWARD,
        "typed": [3, True, {"a": [1, "b"]}, None],
        "empty": "",
        "foreign": ["one", "two", "chat"],
        "absent": "the default",
        "connection": ["postgres", HOST, 5432, "hr", "etl"],
        "password": CANARY,
        "overridden": ["6432", "0", None],
    }


def test_secrets_are_masked_whatever_their_names(ran):
    rendered = str(ran.query("SELECT rendered_fields FROM rendered_task_instance_fields"))
    written = "".join([*ran.logs.values(), rendered, (ran.folder / "airflow.log").read_text()])

    assert all("secrets: ***" in text for text in (ran.logs["values"], ran.logs["sync"], ran.logs["command"], rendered))
    assert re.findall(f"{CANARY}|zebra|okapi|hidden-gazelle|hidden-wombat|ibex", written) == []


def test_a_failed_lookup_never_reaches_an_old_value(ran):
    denied, unreachable, *_ = ran.saved("outage")
    parser_log = (ran.folder / "airflow.log").read_text()

    assert denied.startswith("configsvc cannot look up the variable hr_db.host.")
    assert unreachable.startswith("configsvc cannot look up the connection hr_db.")
    assert ran.saved("shared").startswith("configsvc cannot look up the connection logs.")
    assert ran.saved("values")["invalid"].startswith("configsvc cannot look up the variable misc.unreadable.")
    assert "configsvc cannot look up the variable hr_db.host." in ran.logs["outage"]
    assert re.search(r"Failed to import: \S*top_level.py|Error loading DAG from top_level.py: configsvc", parser_log)


def test_a_misspelt_name_in_groups_is_refused_and_a_similar_one_falls_through(ran):
    *misspelt, similar = ran.saved("groups")

    assert ['Did you mean "hr_db"?' in message for message in misspelt] == [True, True]
    assert similar is None


def test_an_outage_spares_plain_variables_remote_logging_and_alerts(ran):
    assert [*ran.saved("outage")[2:], ran.saved("alert")] == ["one", "logs", None, "chat"]


def test_a_dag_run_keeps_its_revision_and_its_time(ran):
    [(start,)] = ran.query("SELECT start_date FROM dag_run WHERE dag_id = 'cases'")
    started = datetime.fromisoformat(start).replace(microsecond=0, tzinfo=UTC).isoformat()

    assert ran.project.direct.head().number == 2
    assert ran.saved("sync-1") == ran.saved("sync-2") == ["nightly", 1, started, HOST, 0, 1]
    assert not ran.saved("late").startswith("It gave")  # Version 3's API server knows the new revision.
    assert (ran.folder / "command.txt").read_text() == f"{HOST}\n"


def test_each_try_is_a_run_and_only_a_success_moves_state(ran):
    state = ran.project.direct.state.read(StateOwner("Production", "sync"), None)

    assert [(run.status, run.revision) for run in runs(ran, "sync")] == [(0, 1), (1, 1)]
    assert [(row.name, row.value) for row in state] == [("mark", 20)]


def test_a_test_of_a_dag_masks_what_its_tasks_print(ran):
    (ran.folder / "home/dags/printing.py").write_text(PRINTING)

    tested = ran.airflow("dags", "test", "printing")

    assert "out ***" in tested.stdout, tested.stdout + tested.stderr
    assert "err ***" in tested.stdout + tested.stderr
    assert CANARY not in tested.stdout + tested.stderr
