"""One job: it starts only on a valid context, has no login, and is in the audit."""

import sqlite3
from contextlib import closing

import pytest

import configsvc
from tests.support.trees import ENVIRON, FILES, SECRET, lines, run


@pytest.fixture
def estate(folder):
    return folder.write(FILES)


def test_the_job_gets_its_context_and_its_status_comes_back(estate):
    result = run(estate, 'echo "$ETL_HOST $ETL_PASSWORD"; cat; exit 7', "--prefix=etl_", "--upper", input="typed\n")

    assert (result.status, result.out) == (7, "db1 ********\ntyped\n")


def test_masking_can_be_turned_off(estate):
    assert lines(run(estate, "echo $password", "--no-mask")) == [SECRET]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        pytest.param("--env Dev --job parent --set batch=many", "whole number", id="invalid-value"),
        pytest.param("--env Dev --job nope", "no job", id="unknown-job"),
        pytest.param("--job parent", "--env", id="no-environment"),
        pytest.param("--env Dev --bogus", "--bogus", id="unknown-flag"),
        pytest.param("--env Dev --job parent --group db", "not both", id="flags-that-conflict"),
        pytest.param("--env Dev --job parent --parallel 2", "--each", id="parallel-without-rows"),
        pytest.param("--env Dev --job parent --returns no/such/file", "cannot be written", id="unwritable-results"),
        pytest.param("--env Dev --job parent --each none.csv", "cannot be read", id="missing-rows"),
    ],
)
def test_a_problem_starts_nothing(estate, flags, said):
    result = estate.run("run", *flags.split(), "--", "touch", "started", env=ENVIRON)

    assert (result.status, said in result.err, (estate.root / "started").exists()) == (125, True, False), result.err


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        pytest.param("--job parent true --set batch=3", 125, "--set comes after the command", id="late-flag"),
        pytest.param("parent -- true", 125, "--job parent", id="job-without-its-flag"),
        pytest.param("--job parent -- true --set batch=3", 0, "", id="the-jobs-own-flag"),
        pytest.param("--job parent true --other -- x", 0, "", id="no-flag-of-ctx"),
    ],
)
def test_no_flag_of_ctx_goes_to_the_job_by_mistake(estate, words, status, said):
    result = estate.run("run", "--env=Dev", *words.split(), env=ENVIRON)

    assert (result.status, said in result.err) == (status, True), result.err


def test_an_engines_job_is_the_one_that_its_launcher_names(estate, monkeypatch):
    monkeypatch.setattr("configsvc.commands.run.launch.identify", lambda *_: ("unheard_of", "upload"))

    estate.ok("run", "--env=Dev", "--", "sh", "-c", "echo $host > got")

    assert estate.text("got") == "ftp1\n"


def test_the_schemas_os_variables_and_returns_come_through_a_server(folder, server):
    job = "os_variables: [CLASSPATH]\nvariables: {CLASSPATH: {default: /lib}}\nreturns: {n: {type: int, choices: [1]}}"
    hosted = server.project().publish(FILES | {"schemas/jobs/java.yaml": job})
    script = "echo $CLASSPATH; ctx return n=2 || ctx return n=1"

    assert lines(run(folder, script, "--returns=r", job="java", env=hosted.environ)) == ["/lib"]
    assert folder.text("r") == '{"n":1}\n'


def test_a_job_has_no_login_and_its_child_reads_vault_and_the_store(folder, server, vault):
    path = f"secret/{vault.unique('tree')}"
    vault.write(path, {"password": "from-the-vault"})
    hosted = server.project().publish(FILES | {"environments/Dev/db.yaml": f"password: {{vault: {path}#password}}"})
    logins = hosted.environ | vault.approle(path)
    script = """env > seen; ctx run --job child -- sh -c 'env >> seen; echo $password > got'
        VAULT_ADDR=$CTX_URL ctx get password --job child --reveal 2> refused || true"""

    lines(run(folder, script, env=logins))

    assert folder.text("got") == "from-the-vault\n"
    assert [
        name for name in ("CTX_TOKEN", "VAULT_ROLE_ID", "VAULT_SECRET_ID") if logins[name] in folder.text("seen")
    ] == []
    assert "no way to log in" in folder.text("refused")


@pytest.mark.parametrize("store", ["server", "database"])
def test_a_tree_is_in_the_audit(estate, server, store):
    env = {"CTX_DATABASE_URL": "sqlite:///store.db"}
    if store == "server":
        env = server.project().environ
    estate.ok("push", "-m", "Start", env=ENVIRON | env)

    result = run(estate, "cd /; ctx run --job child -- sh -c 'exit 3'", "--set", f"password={SECRET}x", env=env)
    run(estate, "true", "--set=batch=many", env=env)

    audit = estate.ok("audit", "--action=run", "--format=json", env=env)
    refused, parent, child = audit.json["entries"]
    assert (result.status, result.err) == (3, "")
    assert (refused["detail"]["status"], refused["detail"]["problems"]) == (125, ["wrong-type"])
    assert (child["job"], child["revision"], child["detail"]["status"]) == ("child", 1, 3)
    assert child["detail"]["parent"] == parent["detail"]["run"]
    assert child["detail"]["overridden"] == parent["detail"]["overridden"] == ["db.password"]
    assert len(estate.ok("audit", "--action=run-start", "--format=json", env=env).json["entries"]) == 2
    assert SECRET not in audit.out


def test_an_audit_that_cannot_be_written_only_warns(estate):
    estate.ok("push", "-m", "Start", env=ENVIRON)
    with closing(sqlite3.connect(estate.root / ".ctx/store.db")) as database:
        database.execute("CREATE TRIGGER full BEFORE INSERT ON ctx_audit BEGIN SELECT RAISE(FAIL, 'full'); END")

    result = run(estate, "exit 9")

    assert (result.status, result.err.count("This run may be missing from the audit log")) == (9, 1)


def test_a_run_on_files_creates_nothing(estate):
    before = estate.tree()

    lines(run(estate, "true"))

    assert estate.tree() == before


def test_python_raises_where_the_command_starts_nothing(estate):
    with pytest.raises(configsvc.Refusal, match="whole number"):
        configsvc.run(["true"], "Dev", job="parent", set={"batch": "x"}, directory=estate.root, environ=ENVIRON)
