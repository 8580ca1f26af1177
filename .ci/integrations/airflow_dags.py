"""The DAGs of test_airflow.py. A task asserts what it can see itself, and leaves the rest in the test's folder."""

import json
import logging
import os
import time
from datetime import timedelta
from pathlib import Path

import airflow

import configsvc
from configsvc.airflow import SecretsBackend, fetch, recorded, runtime

if airflow.__version__.startswith("2."):
    from airflow.decorators import dag, task
    from airflow.hooks.base import BaseHook
    from airflow.models import Variable
    from airflow.operators.bash import BashOperator
    from airflow.operators.python import get_current_context
else:
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.sdk import BaseHook, Variable, dag, get_current_context, task

FOLDER = Path(os.environ["TEST_FOLDER"])
RETRY = {"retries": 1, "retry_delay": timedelta()}


def save(name, data):
    (FOLDER / f"{name}.json").write_text(json.dumps(data))


def failure_of(lookup, *arguments):
    try:
        return f"It gave {lookup(*arguments)}"
    except BaseException as failure:
        return str(failure)


def alert(context):
    save("alert", BaseHook.get_connection("chat").host)


@dag(schedule=None)
def cases():
    @task
    def values():
        misspelt = (SecretsBackend("Production", groups="hr_bd", **more) for more in ({}, {"job": "sync"}))
        similar = SecretsBackend("Production", groups="hr_db").get_variable("hr_db2.host")
        save("groups", [*(failure_of(backend.get_variable, "hr_db.host") for backend in misspelt), similar])
        awkward = json.loads((FOLDER / "awkward.json").read_text())
        connection = BaseHook.get_connection("hr_db")
        save(
            "values",
            {
                "awkward": {name: Variable.get(f"awkward.{name}") for name in awkward},
                "typed": [Variable.get(f"misc.{n}", deserialize_json=True) for n in ("count", "flag", "tags", "limit")],
                "empty": Variable.get("misc.note"),
                "foreign": [Variable.get("plain"), Variable.get("other.name"), BaseHook.get_connection("chat").host],
                "absent": Variable.get("misc.absent", "the default"),
                "connection": [getattr(connection, n) for n in ("conn_type", "host", "port", "schema", "login")],
                "password": connection.password,
                "overridden": [
                    SecretsBackend("Production", job="sync", customer="acme").get_variable(name)
                    for name in ("hr_db.port", "job.attempt", "misc.count")
                ],
                "invalid": failure_of(Variable.get, "misc.unreadable"),
            },
        )
        print("secrets:", Variable.get("misc.word"), Variable.get("misc.longer"))
        phrase = Variable.get("misc.phrase")
        print("secrets:", phrase, [phrase], json.dumps(phrase), Variable.get("misc.nested", deserialize_json=True))

    @task(**RETRY)
    @recorded(job="sync", set=lambda: {"attempt": get_current_context()["ti"].try_number})
    def sync(context, label, ti=None):
        print("secrets:", context["password"])
        seen = [label, context.revision, context["started"], Variable.get("hr_db.host"), context["mark"]]
        save(f"sync-{ti.try_number}", [*seen, fetch(groups="hr_db").revision])
        configsvc.return_row({"rows": 7, "mark": 10 * ti.try_number})
        if ti.try_number == 1:
            while not (FOLDER / "pushed").exists():
                time.sleep(0.1)
            raise RuntimeError("The first try fails.")
        save("late", failure_of(Variable.get, "late.word"))

    command = BashOperator(
        task_id="command",
        bash_command=(
            "echo secrets: {{ var.value.get('misc.word') }} {{ conn.hr_db.password }}; "
            "ctx get hr_db.host --env Production --at {{ dag_run.start_date.isoformat() }} > $TEST_FOLDER/command.txt"
        ),
    )

    @task(on_failure_callback=alert)
    def outage():
        """Each name also has an old value in a later backend."""
        token, os.environ["CTX_TOKEN"] = os.environ["CTX_TOKEN"], "ctx_" + "x" * 43
        denied = failure_of(Variable.get, "hr_db.host", "the default")
        os.environ.update(CTX_TOKEN=token, CTX_URL=os.environ["CLOSED_URL"])
        runtime.loaded_backends()[0].options["timeout"] = 0.5
        found = [denied, failure_of(BaseHook.get_connection, "hr_db"), Variable.get("plain")]
        handler = logging.Handler()
        handler.emit = lambda record: found.append(BaseHook.get_connection("logs").host)
        handler.handle(logging.makeLogRecord({}))
        save("outage", [*found, SecretsBackend(groups=["hr_db"]).get_connection("chat")])
        save("shared", failure_of(BaseHook.get_connection, "logs"))
        Variable.get("hr_db.host", "the default")

    values() >> sync("nightly") >> command
    outage()


cases()
