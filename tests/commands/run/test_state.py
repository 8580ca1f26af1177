"""A job gets the state that its last success returned, and only a success moves it."""

import shlex
import signal
import subprocess
from contextlib import closing

import pytest

import configsvc
from configsvc.commands.run import state
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.store.local.state import ProjectJobState
from tests.support.released import released_ctx
from tests.support.servers import running_server
from tests.support.workspaces import clean_environ

FILES = {
    "schemas/jobs/load.yaml": """
        variables:
          last_id: {type: int, state: true, default: 1}
          query: {default: {template: "id>${last_id}"}}
          file: {parameter: true, required: false}
    """,
    "schemas/jobs/other.yaml": "variables: {last_id: {type: int, state: true, default: 500}}",
    "schemas/jobs/plain.yaml": """
        variables: {last_id: {type: int, default: 900, parameter: true, record: false}}
        returns: {who: {record: false}}
    """,
    "environments/Dev.yaml": "",
    "environments/Test.yaml": "extends: Dev",
    "environments/Dev/jobs/load/eu.yaml": "",
    "environments/Dev/customers/acme.yaml": "",
}
LOAD = ("--env", "Dev", "--job", "load")
NEXT = 'echo $query >> seen; echo "last_id=$((last_id + 10))" > "$CTX_RESULTS_FILE"'


class Estate:
    def __init__(self, folder, environ):
        self.folder, self.environ = folder, environ | {"CTX_AUTHOR": "etl"}

    def ctx(self, *args):
        return self.folder.run(*args, env=self.environ)

    def run(self, script, *flags, job=LOAD):
        return self.ctx("run", *job, *flags, "--", "sh", "-ec", script)

    def last_id(self, *flags, job=LOAD):
        return int(self.folder.ok("get", "last_id", *job, *flags, env=self.environ).out)

    @property
    def seen(self):
        return self.folder.text("seen").split()


@pytest.fixture
def local(folder):
    return Estate(folder.write(FILES), {})


@pytest.fixture
def served(folder, server):
    hosted = server.project().publish(FILES)
    return Estate(folder, hosted.environ | {"CTX_TOKEN": hosted.new_token("runner", environments=["Dev"])})


@pytest.fixture(params=["local", "served"])
def estate(request):
    return request.getfixturevalue(request.param)


def test_each_run_starts_where_the_last_success_ended(estate):
    results = [estate.run(script) for script in (NEXT, f"{NEXT}; exit 3", "true", NEXT)]

    assert [result.status for result in results] == [0, 3, 0, 0], results
    assert (estate.seen, estate.last_id()) == (["id>1", "id>11", "id>11"], 21)


def test_every_reader_gets_the_state(estate):
    estate.run(NEXT)
    explained = estate.ctx("explain", "last_id", *LOAD, "--format", "json").json
    fetched = configsvc.fetch("Dev", job="load", directory=estate.folder.root, environ=estate.environ)

    assert estate.ctx("export", *LOAD, "--format", "json").json["query"] == fetched["query"] == "id>11"
    assert (explained["origin"]["layer"], explained["overrides"][0]["definition"]) == ("state", "1")


def test_state_is_kept_apart_for_each_environment_job_instance_and_customer(local):
    local.run(NEXT)
    local.run(f"last_id=70; {NEXT}", "--customer", "acme")

    assert (local.last_id(), local.last_id("--customer", "acme"), local.last_id("--instance", "eu")) == (11, 80, 1)
    assert local.last_id(job=("--env", "Test", "--job", "load")) == 1
    assert local.last_id(job=("--env", "dev", "--job", "load")) == 11
    assert local.last_id(job=("--env", "Dev", "--job", "other")) == 500


def test_reading_creates_no_store(local):
    before = local.folder.tree()

    assert (local.last_id(), local.run("true").status, local.folder.tree()) == (1, 0, before)


def test_an_older_revision_gets_todays_state(local):
    local.ctx("push", "-m", "Start")
    local.run(NEXT)

    assert local.last_id("--at", "1") == 11


@pytest.mark.parametrize("flags", [("--set", "last_id=4"), ("--load", "backfill.env")], ids=["set", "load"])
def test_a_backfill_does_not_move_it_and_says_so(local, flags):
    local.folder.write({"backfill.env": "last_id=4\n"})
    result = local.run(NEXT, *flags)

    assert (result.status, local.seen, local.last_id()) == (0, ["id>4"], 1)
    assert "does not move" in result.err


def test_the_later_of_two_overlapping_runs_leaves_the_others_value(local):
    inner = shlex.join(["ctx", "run", *LOAD, "--", "sh", "-c", 'echo last_id=50 > "$CTX_RESULTS_FILE"'])
    result = local.run(f"env -u CTX_RUN {inner}; {NEXT}")

    assert (result.status, local.last_id()) == (0, 50)
    assert "set last_id to 50 while it was running" in result.err


def test_each_row_starts_from_what_the_one_before_it_saved(local):
    local.folder.write({"rows.csv": "file\na\nb\nc\n"})

    assert local.run(NEXT, "--each", "rows.csv").status == 0
    assert (local.seen, local.last_id()) == (["id>1", "id>11", "id>21"], 31)


def test_a_command_inside_a_run_sees_what_the_run_started_with(local):
    local.run(NEXT)
    change = shlex.join(["ctx", "state", "set", "last_id=99", *LOAD])
    local.run(f"env -u CTX_RUN {change}; ctx get query --job load >> seen")

    assert (local.seen, local.last_id()) == (["id>1", "id>11"], 99)


def test_runs_inside_a_run_of_the_same_job_follow_each_other(local):
    inner = shlex.join(["ctx", "run", "--job", "load", "--", "sh", "-c", NEXT])
    result = local.run(f"{inner}; {inner}")

    assert (result.status, result.err, local.seen, local.last_id()) == (0, "", ["id>1", "id>11"], 21)


def test_a_name_like_a_passwords_is_saved_if_the_schema_says_it_is_none(local):
    local.folder.write({"schemas/jobs/load.yaml": "variables: {token: {state: true, secret: false, default: a}}"})
    result = local.run('echo token=page2 > "$CTX_RESULTS_FILE"')

    assert (result.status, local.ctx("get", "token", *LOAD).out) == (0, "page2\n"), result.err


@pytest.mark.parametrize(
    ("parent", "child", "expected"),
    [
        pytest.param("load", "last_id --job other", "500", id="another-jobs-state"),
        pytest.param("load", "last_id --job plain", "900", id="another-jobs-parameter"),
        pytest.param("plain", "last_id --job load", "11", id="a-parents-default"),
        pytest.param("load", "query --job load --customer acme", "id>1", id="computed-for-a-customer"),
    ],
)
def test_state_is_not_inherited(local, parent, child, expected):
    local.run(NEXT)
    local.run(f"ctx get {child} > seen", "--inherit", "all", job=("--env", "Dev", "--job", parent))

    assert local.seen == [expected]


def test_a_job_that_exits_with_0_when_it_is_stopped_moves_nothing(local):
    script = f"trap 'exit 0' TERM; {NEXT}; kill -TERM $(cat ctx.pid); while :; do sleep 0.05; done"
    command = f"echo $$ > ctx.pid; exec {shlex.join(['ctx', 'run', *LOAD, '--', 'sh', '-c', script])}"
    done = subprocess.run(["sh", "-c", command], cwd=local.folder.root, env=clean_environ(), capture_output=True)

    assert (done.returncode, local.last_id()) == (-signal.SIGTERM, 1)
    assert b"interrupted" in done.stderr


@pytest.mark.parametrize(
    ("options", "returned", "expected"),
    [
        pytest.param("type: string", "it's $5", "it's $5", id="text-that-needs-quotes"),
        pytest.param("type: decimal, thousands: .", "1,234", "1.234", id="decimal-comma"),
        pytest.param("type: date, format: '%Y-%d-%m'", "2026-04-03", "2026-03-04", id="day-before-month"),
    ],
)
def test_a_failure_to_save_fails_the_run_with_the_command_that_mends_it(local, options, returned, expected):
    schema = f"variables: {{mark: {{state: true, required: false, {options}}}}}"
    local.folder.write({"schemas/jobs/load.yaml": schema, "results": f"mark={returned}\n"})
    result = local.run('cp results "$CTX_RESULTS_FILE"; touch .ctx')
    (local.folder.root / ".ctx").unlink()
    assert result.status == 125

    mended = local.ctx(*shlex.split(result.err.partition("run: ctx ")[2].splitlines()[0]))

    assert (mended.status, local.ctx("get", "mark", *LOAD).out) == (0, f"{expected}\n"), mended.err


def test_a_lost_reply_is_retried_and_is_no_overlap(local, monkeypatch):
    save, lost = ProjectJobState.save, [Refusal(Problem("store-no-reply", "No reply.", status=Status.UNREACHABLE))]

    def lose_first_reply(*args):
        in_between = save(*args)
        if lost:
            raise lost.pop()
        return in_between

    monkeypatch.setattr(ProjectJobState, "save", lose_first_reply)
    monkeypatch.setattr(state, "_RETRY_PAUSES", (0,))
    result = local.run(NEXT)

    assert (result.status, result.err, lost, local.last_id()) == (0, "", [], 11)


def test_an_outage_is_a_refusal_even_with_max_stale(folder, tmp_path):
    stale = ("--max-stale", "1h", "--timeout", "0.2")
    with running_server(f"sqlite:///{tmp_path}/store.db") as server:
        estate = Estate(folder, server.project().publish(FILES).environ | {"CTX_CACHE_DIR": str(tmp_path / "cache")})
        assert estate.run(NEXT, "--max-stale", "1h").status == 0

    refused, given = estate.ctx("export", *LOAD, *stale), estate.run(NEXT, *stale, "--set", "last_id=4")

    assert (refused.status, refused.out, "never taken from a cache" in refused.err) == (3, "", True)
    assert (given.status, estate.seen) == (0, ["id>1", "id>4"])


def test_a_named_store_that_is_missing_does_not_restart_the_job(local):
    result = Estate(local.folder, {"CTX_DATABASE_URL": "sqlite:///gone.db"}).run(NEXT, "--draft")

    assert (result.status, "does not exist" in result.err) == (125, True)


def test_a_named_store_that_vanishes_during_the_run_fails_it(local):
    estate = Estate(local.folder, {"CTX_DATABASE_URL": f"sqlite:///{local.folder.root}/gone.db"})
    estate.ctx("push", "-m", "Start")
    result = estate.run(f"{NEXT}; rm gone.db*", "--draft")

    assert (result.status, "ctx state set last_id=11" in result.err) == (125, True), result.err


def test_a_watch_hears_of_new_state(estate):
    options = {"job": "load", "directory": estate.folder.root, "environ": estate.environ}
    with closing(configsvc.watch("Dev", interval=0.05, **options)) as contexts:
        first = next(contexts)
        estate.run(NEXT)

        assert (first["last_id"], next(contexts)["last_id"]) == (1, 11)


def test_state_is_not_audited_as_an_override(folder, server):
    hosted = server.project().publish(FILES)
    estate = Estate(folder, hosted.environ)
    estate.run(NEXT)
    estate.run(NEXT)

    assert "last_id" not in estate.ctx("audit", "--format", "json").out


def test_a_runner_of_0_2_0_refuses_state_but_not_record_false(served, tmp_path):
    ctx = released_ctx(tmp_path, served.environ)

    def get(job):
        return ctx("get", "last_id", "--env", "Dev", "--job", job)

    refused = get("load")

    assert (refused.returncode, refused.stdout, "Upgrade configsvc" in refused.stderr) == (1, "", True)
    assert get("plain").stdout == "900\n"


def test_declaring_state_shows_in_the_diff(local):
    local.ctx("push", "-m", "Start")
    declared = local.ctx("declare", "page", "--job", "load", "--state", "--optional", "--no-record")
    local.folder.write({"schemas/jobs/other.yaml": "variables: {last_id: {type: int, default: 500}}"})
    shown = local.ctx("diff").out

    assert (declared.status, "state: true, record: false" in shown) == (0, True), shown
    assert any("other.last_id" in line and "state" in line for line in shown.splitlines()), shown
