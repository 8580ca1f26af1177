"""A run's record has its inputs and results, and none of the values that must be left out, by whatever path."""

import socket
import sys
from contextlib import closing
from datetime import date

import pytest

import configsvc
from configsvc.commands.shared.stores import Stores
from configsvc.model.runs import Input, Result, RunQuery
from configsvc.workspace.folder import Workspace
from tests.support.trees import ENVIRON, SECRET

PRIVATE = "Maria Kowalska"
JOB = """
    variables:
      day: {type: date, required: false}
      note: {required: false}
      data: {type: json, required: false}
      person: {required: false, record: false}
      db_pass: {required: false, secret: false}
      password: {secret: true, default: {env: DB_SECRET}}
    returns:
      n: {type: int, required: false}
      said: {required: false}
      email: {required: false, record: false}
"""


@pytest.fixture
def estate(folder):
    return folder.write({"environments/Dev.yaml": "", "schemas/jobs/load.yaml": JOB})


def recorded(folder, script="true", *, job="load", environ=None, **options):
    """Publish the files and run a job. Return the runs, oldest first, and the bytes of the store."""
    environ = ENVIRON | (environ or {})
    folder.ok("push", "-m", "Start", env=environ)
    command = ["sh", "-ec", f"cd {folder.root}; {script}"]
    try:
        outcome = configsvc.run(command, "Dev", job=job, directory=folder.root, environ=environ, **options)
    except configsvc.Refusal:
        pass
    else:
        assert outcome.status == 0
    with closing(Stores(environ, Workspace(folder.root))) as stores:
        runs = [stores.store.runs.get(run.id) for run in reversed(stores.store.runs.list(RunQuery()))]
    return runs, b"".join(path.read_bytes() for path in (folder.root / ".ctx").glob("store.db*"))


def by_name(run):
    return {given.name: given for given in run.details.inputs}


def test_each_input_is_recorded_with_its_source(estate):
    variables = """
        variables:
          day: {type: date, parameter: true}
          batch: {type: int, default: 1}
          size: {default: 1}
          target: {default: {template: "/${env:AREA}/in"}}
          region: {default: {env: REGION, default: eu}}
          replaced: {default: {env: UNREAD}}
        returns: {last: {type: date}}
    """
    estate.write({"schemas/jobs/load.yaml": variables, "given.properties": "day=2001-01-01\nbatch=7"})
    script = "echo $CTX_RUN_ID > id; echo last=2024-03-02 > $CTX_RESULTS_FILE"
    loaded = estate.root / "given.properties"

    (run,), _ = recorded(
        estate, script, environ={"AREA": "sales"}, set={"day": "2024-03-01", "replaced": "x"}, load=[loaded]
    )

    assert list(run.details.inputs) == [
        Input("load", "job.batch", "7", file=str(loaded), line=2),
        Input("set", "job.day", "2024-03-01"),
        Input("set", "job.replaced", "x"),
        Input("reference", "env:AREA", "sales", read_by=("jobs/load:target",)),
        Input("reference", "env:REGION", unset=True),
    ]
    assert [result.values for result in run.details.results] == [{"last": date(2024, 3, 2)}]
    assert (run.id, run.outcome, run.host) == (estate.text("id").strip(), "succeeded", socket.gethostname())
    assert run.revision == 1  # It read the files, which equal that revision.


def test_state_is_recorded_with_its_version(estate):
    estate.write({"schemas/jobs/load.yaml": "variables: {until: {type: int, state: true, default: 0}}"})
    recorded(estate, "echo until=5 > $CTX_RESULTS_FILE")

    (first, second), _ = recorded(estate)

    assert by_name(first)["job.until"] == Input("state", "job.until", unset=True)
    assert by_name(second)["job.until"][:4] == ("state", "job.until", 5, None)
    assert by_name(second)["job.until"].version > 0


def test_a_secret_is_recorded_as_its_reference_and_version(estate, vault):
    path = f"secret/{vault.unique('runs')}"
    for password in ("the-first-one", SECRET):
        vault.write(path, {"password": password})
    estate.write({"environments/Dev/jobs/load.yaml": f"password: {{vault: {path}#password}}"})

    (run,), stored = recorded(estate, environ=vault.approle(path))

    assert list(run.details.inputs) == [Input("reference", f"vault:{path}#password", None, "secret", 2)]
    assert SECRET.encode() not in stored


@pytest.mark.parametrize(
    ("given", "name", "reason", "hidden"),
    [
        pytest.param({"password": "tr0ub4dor"}, "password", "secret", "tr0ub4dor", id="secret"),
        pytest.param({"note": f"use {SECRET}!"}, "note", "secret", SECRET, id="contains-a-secret"),
        pytest.param({"db_pass": "tr0ub4dor"}, "db_pass", "password", "tr0ub4dor", id="password-by-name"),
        pytest.param({"note": "pg://etl:tr0ub4dor@db"}, "note", "password", "tr0ub4dor", id="password-in-a-url"),
        pytest.param({"data": '{"pin": 90210417}'}, "data", "password", "90210417", id="password-in-json"),
        pytest.param({"note": "an-os-credential"}, "note", "password", "an-os-credential", id="os-credential"),
        pytest.param({"person": PRIVATE}, "person", "opted-out", PRIVATE, id="opted-out"),
        pytest.param({"person": PRIVATE, "note": f"for {PRIVATE}"}, "note", "opted-out", PRIVATE, id="repeated"),
        pytest.param({"note": "long " * 20_000}, "note", "too-large", "long long", id="too-large"),
        pytest.param({"note": "caf\udce9 noir"}, "note", "not-text", " noir", id="not-utf-8"),
    ],
)
@pytest.mark.parametrize("day", ["2024-03-01", "never"], ids=["started", "refused"])
def test_an_input_is_left_out_and_the_others_are_kept(estate, given, name, reason, hidden, day):
    (run,), stored = recorded(estate, set=given | {"day": day}, environ={"PGPASSWORD": "an-os-credential"})

    assert by_name(run)[f"job.{name}"] == Input("set", f"job.{name}", None, reason)
    assert by_name(run)["job.day"].value == day
    assert (run.outcome == "refused") == (day == "never" or reason == "not-text")
    assert hidden.encode() not in stored


@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        pytest.param("a: {secret: true, default: {env: RAW}}", "secret", id="secret"),
        pytest.param("a: {secret: true, type: int, default: {env: RAW}}", "secret", id="invalid-secret"),
        pytest.param('a: {secret: true, default: {template: "x${env:RAW}"}}', "secret", id="secret-template"),
        pytest.param('a: {default: {env: RAW}}, b: {secret: true, default: {template: "x${a}"}}', "secret", id="input"),
        pytest.param("a: {record: false, default: {env: RAW}}, b: {default: {env: RAW}}", "opted-out", id="opted-out"),
        pytest.param("ftp_pin: {default: {env: RAW}}", "password", id="password-by-name"),
    ],
)
def test_an_os_variable_that_feeds_such_a_value_is_left_out(estate, variables, reason):
    estate.write({"schemas/jobs/load.yaml": f"variables: {{{variables}}}"})

    (run,), stored = recorded(estate, environ={"RAW": "tr0ub4dor"})

    assert list(run.details.inputs) == [Input("reference", "env:RAW", None, reason)]
    assert b"tr0ub4dor" not in stored


def test_the_other_inputs_of_a_value_that_contains_a_secret_are_kept(estate):
    variables = """
        variables:
          host: {parameter: true}
          password: {secret: true, default: {env: DB_SECRET}}
          url: {default: {template: "pg://etl:${password}@${host}/${env:BASE}"}}
    """
    estate.write({"schemas/jobs/load.yaml": variables})

    (run,), _ = recorded(estate, set={"host": "db7"}, environ={"BASE": "sales"})

    assert [given.value for given in run.details.inputs] == ["db7", "sales", None]


def test_results_leave_out_cells_and_what_is_opted_out(estate):
    estate.write({"rows.csv": f"note,day\n{PRIVATE},2024-03-01\n"})
    script = 'printf "n=3\\nsaid=done with $note\\nemail=mk@example.com" > $CTX_RESULTS_FILE'

    (run,), stored = recorded(estate, script, each=estate.root / "rows.csv")

    assert by_name(run)["job.note"] == Input("row", "job.note", None, "cell", file=f"{estate.root}/rows.csv", line=2)
    assert [Result(found.values, list(found.omitted)) for found in run.details.results] == [
        Result({"n": 3}, ["said", "email"])
    ]
    assert [text for text in (PRIVATE, "mk@example.com", "2024-03-01") if text.encode() in stored] == []


def test_a_set_that_equals_a_short_cell_by_chance_is_kept(estate):
    estate.write({"rows.csv": "note\n1\n"})

    (run,), _ = recorded(estate, each=estate.root / "rows.csv", set={"data": "1"})

    assert by_name(run)["job.data"].value == "1"


def test_a_cell_reaches_no_record_of_the_tree(estate):
    parent = """
        variables:
          name: {parameter: true}
          loud: {parameter: true, default: {expr: name.upperAscii()}}
    """
    child = """
        variables:
          name: {parameter: true}
          loud: {parameter: true}
          note: {required: false}
          day: {required: false}
          area: {default: {env: A}}
    """
    estate.write({"schemas/jobs/parent.yaml": parent, "schemas/jobs/child.yaml": child, "r.csv": f"name\n{PRIVATE}"})
    script = 'A="/in/$name" ctx run --job child --set "note=Dear $name" --set day=monday -- true'

    (parent, child), stored = recorded(estate, script, job="parent", each=estate.root / "r.csv")

    assert {given.name: (given.source, given.omitted or given.value) for given in child.details.inputs} == {
        "job.name": ("parent", "cell"),
        "job.loud": ("parent", "cell"),
        "job.note": ("set", "cell"),
        "job.day": ("set", "monday"),
        "env:A": ("reference", "cell"),
    }
    assert child.parent == parent.id
    assert PRIVATE.lower().encode() not in stored.lower()


def test_a_tree_variable_stays_left_out_in_the_runs_that_get_it(estate):
    estate.write({"schemas/jobs/first.yaml": "variables: {who: {record: false, default: {env: WHO}}}"})
    script = """
        ctx run --job first -- sh -c 'ctx var set "note=for $who" --scope parent'
        ctx run --job load -- true
        echo "said=$(ctx var get note)" > $CTX_RESULTS_FILE
    """

    (parent, _, second), stored = recorded(estate, script, environ={"WHO": PRIVATE})

    assert by_name(second)["job.note"] == Input("parent", "job.note", None, "opted-out")
    assert list(parent.details.results[0].omitted) == ["said"]
    assert PRIVATE.encode() not in stored


def test_only_the_first_results_are_recorded(estate):
    estate.write({"job.py": "import configsvc\nfor n in range(103): configsvc.return_row({'n': n})"})

    (run,), _ = recorded(estate, f"{sys.executable} job.py")

    assert ([found.values["n"] for found in run.details.results], run.details.more_results) == (list(range(100)), 3)
