"""What a runner gets from rollouts, whether it reads files, a database or a server."""

import json
import sys
import time
from contextlib import closing, nullcontext
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

import configsvc
from configsvc.commands.shared import offline_cache
from configsvc.commands.shared.planners import DatabasePlanner
from configsvc.commands.shared.stores import Stores
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.resolve.plan import Selection
from configsvc.store.local.project import Project
from configsvc.store.remote.plans import RemotePlanner
from tests.resolve.test_rollouts import FILE
from tests.resolve.test_rollouts import FILES as WITH_ROLLOUT
from tests.support.released import released_ctx
from tests.support.workspaces import CTX

FILES = {path: text for path, text in WITH_ROLLOUT.items() if path != FILE}
LOAD = ("--env", "Prod", "--job", "load")
HOST = (sys.executable, "-c", "import os; print(os.environ['host'])")


def hours(count):
    return (datetime.now(UTC) + timedelta(hours=count)).isoformat()


def rollout(*stages, until=None):
    """Each stage is a number of hours from now, alone or with the rest of the stage."""
    pairs = [stage if isinstance(stage, tuple) else (stage, {}) for stage in stages]
    document = {"set": {"db.host": "new"}, "stages": [{"from": hours(start), **rest} for start, rest in pairs]}
    return {FILE: json.dumps(document | ({} if until is None else {"until": hours(until)}))}


class Runner:
    def __init__(self, folder, environ):
        self.folder, self.environ = folder, environ

    def publish(self, files):
        self.folder.write({path: text for path, text in files.items() if text is not None})
        for path in (path for path, text in files.items() if text is None):
            (self.folder.root / path).unlink()
        self.ok("push", "-m", "Change")
        return self

    def run(self, *args, **environ):
        return self.folder.run(*args, env=self.environ | environ)

    def ok(self, *args):
        return self.folder.ok(*args, env=self.environ)

    def host(self, *args):
        return self.ok("get", "db.host", *args).out.strip()

    def job(self, *args):
        done = self.folder.spawn("run", *args, env=self.environ)
        assert done.status == 0, done.err
        return done.out.split()

    def last_run(self):
        return self.ok("runs", "list", "--format", "json").json["runs"][0]["id"]

    @property
    def options(self):
        return {"directory": self.folder.root, "environ": self.environ}


@pytest.fixture
def runner(request, folder, tmp_path):
    """It reads a database, unless the test asks for another source."""
    source, environ = getattr(request, "param", "database"), {"CTX_CACHE_DIR": str(tmp_path / "cache")}
    if source == "database":
        environ["CTX_DATABASE_URL"] = f"sqlite:///{tmp_path}/store.db"
    elif source == "server":
        environ |= request.getfixturevalue("server").project().environ
    return Runner(folder.write(FILES), environ)


def reading(*sources):
    return pytest.mark.parametrize("runner", sources or ("files", "database", "server"), indirect=True)


@pytest.fixture
def store_time(monkeypatch):
    """Move the clock by which a database's runner, in this process, finds the stages."""

    def move(count):
        def init(self, database, name, **options):
            original(self, database, name, clock=lambda: datetime.fromisoformat(hours(count)), **options)

        monkeypatch.setattr(Project, "__init__", init)

    original = Project.__init__
    return move


@reading()
def test_now_previews_each_stage_and_the_end(runner):
    runner.publish(rollout((1, {"customers": ["acme"]}), 3, until=5))

    def hosts(*args):
        return [runner.host(*LOAD, "--customer", name, *args) for name in ("acme", "globex")]

    assert hosts() == ["old", "old"]
    assert hosts("--now", "+2h") == ["new", "old"]
    assert hosts("--now", hours(4)) == ["new", "new"]
    assert hosts("--now", hours(6)) == ["old", "old"]
    assert runner.host("--env", "Copy", "--now", "+4h") == "old"
    assert configsvc.fetch("Prod", now=datetime.fromisoformat(hours(4)), **runner.options)["url"] == "db://new"


def test_now_is_also_the_time_of_the_run(folder):
    folder.write({"schemas/g.yaml": "variables: {t: {default: {template: '${run.now}'}}}", "environments/Dev.yaml": ""})
    assert folder.ok("get", "t", "--env", "Dev", "--now", "9 Jan 2027 03:00 +01:00").out.startswith("2027-01-09T02:00")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        pytest.param(("--now", "Saturday"), "not a valid time", id="no-time"),
        pytest.param(("--now", ""), "not a valid time", id="empty"),
        pytest.param(("--now", "+999999y"), "not a valid time", id="too-far"),
        pytest.param(("--now", "+1h", "--max-stale", "1h"), "does not take --max-stale", id="with-the-cache"),
    ],
)
def test_a_preview_that_cannot_be_given_is_refused(runner, options, message):
    result = runner.run("export", *LOAD, *options)
    assert (result.status, result.out, message in result.err) == (2, "", True)


@reading("database", "server")
def test_at_a_time_gives_what_was_in_force_then_and_never_a_later_stage(runner):
    runner.publish(rollout(-1))
    then = hours(0)
    ended = json.loads(rollout(-1)[FILE]) | {"until": hours(0)}
    assert runner.host(*LOAD, "--at", then) == "new"
    runner.publish({FILE: json.dumps(ended)})
    assert (runner.host(*LOAD, "--at", "1"), runner.host(*LOAD, "--at", "2")) == ("new", "old")
    runner.publish(rollout(1))
    assert runner.host(*LOAD, "--at", hours(2)) == "old"


def test_the_stores_clock_decides_also_for_a_draft_and_for_the_past(runner, store_time):
    runner.publish(rollout(1, until=3))
    store_time(2)
    assert (runner.host(*LOAD), runner.host(*LOAD, "--draft")) == ("new", "new")
    store_time(4)
    assert [runner.host(*LOAD, "--at", at) for at in (hours(0.5), hours(2), "1")] == ["old", "new", "old"]


def test_files_need_their_store_only_for_a_stage_that_it_could_hold_back(runner, tmp_path):
    runner.publish(rollout((-1, {"jobs": ["load"]}), 1))
    (tmp_path / "store.db").rename(tmp_path / "away.db")
    assert runner.host(*LOAD, "--draft") == "new"
    assert "Only the store knows" in runner.run("get", "host", *LOAD, "--draft", "--now", "+2h").err


@reading()
def test_a_failure_holds_back_the_next_stage_but_a_repeat_does_not(runner):
    runner.publish({})
    runner.job(*LOAD, "--", *HOST)
    runner.publish(rollout((-1, {"jobs": ["load"]}), 1))
    failing, later = ("--", sys.executable, "-c", "exit(3)"), ("--env", "Prod", "--job", "report", "--now", "+2h")
    runner.job(*LOAD, "--", *HOST)
    assert runner.run("run", "--like", runner.last_run(), *failing).status == 3
    assert runner.host(*later) == "new"
    assert runner.run("run", *LOAD, *failing).status == 3
    assert (runner.host(*later), runner.host(*LOAD)) == ("old", "new")


@reading()
def test_the_first_job_of_a_tree_decides_for_its_descendants(runner):
    runner.publish(rollout((-1, {"jobs": ["load"]})))

    def child(job):
        return "--", CTX, "get", "host", "--job", job

    assert runner.job("--env", "Prod", "--", CTX, "run", "--job", "load", *child("report")) == ["new"]
    assert runner.job("--env", "Prod", "--job", "report", *child("load")) == ["old"]


def test_a_child_cannot_take_a_narrow_tokens_stages_to_another_token(server, folder):
    for_report = json.loads(rollout(-1)[FILE]) | {"job": "report"}
    project = server.project().publish(FILES | {FILE: json.dumps(for_report)})
    narrow = project.environ | {
        "CTX_TOKEN": project.new_token("runner", environments=["Prod"], jobs=["load"]),
        "OTHER": project.token,
    }
    script = f"{CTX} get host --job load && CTX_TOKEN=$OTHER {CTX} get host --job report"
    done = folder.spawn("run", *LOAD, "--", "sh", "-c", script, env=narrow)
    assert (done.out, "this command uses another token" in done.err) == ("old\n", True)


def test_a_child_and_later_rows_keep_the_stages_that_the_root_started_with(runner, store_time, tmp_path):
    runner.publish(rollout((1, {"customers": ["acme"]}), 3))
    (tmp_path / "rows.csv").write_text("customer\nglobex\nacme\n")
    store_time(2)  # The children are other processes, for which no stage has begun.
    script = f"{CTX} get host --job report >> {tmp_path}/got; {CTX} get host --now +4h 2>> {tmp_path}/err; true"
    runner.ok("run", *LOAD, "--each", tmp_path / "rows.csv", "--", "sh", "-c", script)
    assert (tmp_path / "got").read_text().split() == ["old", "new"]
    assert "has its own start time" in (tmp_path / "err").read_text()


@reading()
def test_explain_names_the_rollout_and_what_it_replaces(runner):
    runner.publish(rollout((-1, {"customers": ["acme"]}), 1))
    text = runner.ok("explain", "url", *LOAD, "--now", "+2h").out
    assert "rollout       move, in stage 2\n  replaces      old, in environments/Prod/db.yaml:1" in text
    found = runner.ok("explain", "host", *LOAD, "--customer", "acme", "--format", "json").json["rollout"]
    assert (found["name"], found["stage"], found["replaces"]["definition"]) == ("move", 1, "old")
    assert "rollout" not in runner.ok("explain", "host", *LOAD).out


def test_show_has_the_rollouts_that_have_reached_everyone(runner, store_time):
    runner.publish(rollout((-1, {"customers": ["acme"]}), 1))
    assert "new" not in runner.ok("show", "db").out
    store_time(2)
    assert "old (from Prod)  new (rollout move)" in runner.ok("show", "db").out


def test_runs_diff_says_what_the_rollout_did(runner, store_time):
    def causes(count):
        store_time(count)
        runner.ok("run", *LOAD, "--", "true")
        found = runner.ok("runs", "diff", "last", "--format", "json").json["differences"]
        return {(cause["kind"], cause["rollout"], cause["revision"]) for each in found for cause in each["causes"]}

    runner.publish({}).ok("run", *LOAD, "--", "true")
    runner.publish(rollout((1, {"jobs": ["report"]}), 3, until=5))
    assert causes(2) == set()
    assert causes(4) == {("rollout-reached", "move", None)}
    assert "The rollout move reached the later run\n  host  old -> new" in runner.ok("runs", "diff", "last").out
    runner.publish({"schemas/other.yaml": "variables: {}"})
    assert causes(6) == {("rollout-ended", "move", None)}
    runner.publish(rollout(7) | {"environments/Prod/db.yaml": "host: other"})
    assert causes(8) == {("rollout-began", "move", None)}
    runner.publish({FILE: None})
    assert causes(9) == {("revision", "move", 5)}


@reading()
def test_a_run_is_shown_and_repeated_with_the_stages_that_it_had(runner):
    runner.publish({}).ok("run", *LOAD, "--", "true")
    runner.publish(rollout((-1, {"jobs": ["load"]})))
    failed = runner.run("run", *LOAD, "--", "false")
    assert "differs from the last success in host and url, through the rollout move." in failed.err
    run = runner.last_run()
    runner.publish({FILE: None})
    assert "rollouts  move (stage 1)" in runner.ok("runs", "show", run).out
    assert runner.job("--like", run, "--", CTX, "get", "host", "--job", "report") == ["new"]


def test_a_repeat_gets_a_rollout_that_has_ended_since(runner, store_time):
    runner.publish(rollout(-3, until=-1))
    store_time(-2)
    runner.ok("run", *LOAD, "--", "true")
    assert runner.job("--like", runner.last_run(), "--", *HOST) == ["new"]
    assert runner.job(*LOAD, "--", *HOST) == ["old"]


@reading()
def test_a_watch_hears_of_a_stage_and_of_the_end(runner):
    runner.publish(rollout(1))
    watch = configsvc.watch("Prod", job="load", interval=0.05, **runner.options)
    assert next(watch)["host"] == "old"
    runner.publish(rollout(0.5 / 3600))
    assert next(watch)["host"] == "new"
    runner.publish(rollout(-1, until=0.5 / 3600))
    assert next(watch)["host"] == "old"
    watch.close()


@pytest.fixture
def outage(runner, monkeypatch):
    """Make the store unreachable from this process, and move the runner's clock by some hours."""

    def begin(count):
        def refuse(*_):
            raise Refusal(Problem("store-unreachable", "The store cannot be reached.", status=Status.UNREACHABLE))

        monkeypatch.setattr(DatabasePlanner, "plan", refuse)
        monkeypatch.setattr(RemotePlanner, "plan", refuse)
        monkeypatch.setattr(offline_cache, "_now", lambda: datetime.fromisoformat(hours(count)))

    return begin


@reading("database", "server")
def test_a_watch_waits_through_an_outage_only_until_its_rollout_ends(runner, outage, monkeypatch):
    runner.publish(rollout(-1, until=2))
    watch = configsvc.watch("Prod", job="load", interval=5000, **runner.options)
    assert next(watch)["host"] == "new"
    outage(0)
    start, slept = time.time(), []
    clock = SimpleNamespace(sleep=slept.append, time=lambda: start + sum(slept), monotonic=time.monotonic)
    monkeypatch.setattr("configsvc.sdk.watch.time", clock)

    with pytest.raises(Refusal, match="from the rollout move, which has ended"):
        next(watch)
    assert sum(slept) == pytest.approx(2 * 3600, abs=100)


def test_files_with_two_rollouts_for_one_value_refuse_only_the_runs_that_have_both(folder):
    other = rollout((-1, {"customers": ["acme"]}))[FILE].replace("new", "other")
    folder.write(FILES | rollout(-1) | {FILE.replace("move", "other"): other})

    refused = folder.run("get", "url", *LOAD, "--customer", "acme")
    assert (refused.out, "The rollouts move and other both set it" in refused.err) == ("", True)
    assert folder.ok("get", "url", *LOAD, "--customer", "globex").out == "db://new\n"


CACHED = (*LOAD, "--max-stale", "1d")


@reading("database", "server")
def test_the_offline_cache_gives_no_value_past_its_end_and_keeps_no_preview(runner, outage):
    runner.publish(rollout((-1, {"customers": ["acme"]}), until=2))
    for customer in ("acme", "globex"):
        runner.host(*CACHED, "--customer", customer)
    assert runner.host(*LOAD, "--customer", "acme", "--now", "+3h") == "old"
    outage(1)
    assert runner.host(*CACHED, "--customer", "acme") == "new"
    outage(3)
    refused = runner.run("get", "db.host", *CACHED, "--customer", "acme")
    assert (refused.out, "from the rollout move, which ended at" in refused.err) == ("", True)
    assert runner.host(*CACHED, "--customer", "globex") == "old"


def test_the_offline_cache_ends_on_time_if_the_runners_clock_is_behind(runner, outage, store_time):
    runner.publish(rollout(-1, until=3))
    store_time(2)
    assert runner.host(*CACHED) == "new"
    outage(1.5)
    assert "which ended at" in runner.run("get", "db.host", *CACHED).err


def test_a_newer_stage_drops_the_other_entries_of_a_selection(runner, outage, store_time):
    runner.publish(rollout(1))
    assert runner.host(*CACHED) == "old"
    store_time(2)
    runner.ok("export", *LOAD)
    outage(2)
    assert "nothing is cached" in runner.run("get", "db.host", *CACHED).err


def test_a_tree_from_the_offline_cache_keeps_its_stages_but_not_past_their_end(runner, outage):
    runner.publish(rollout((-1, {"jobs": ["load"]}), until=2))
    stores = Stores(runner.environ, None)

    def child(root_job, started):
        root = stores.planner(max_stale=timedelta(1)).plan(Selection("Prod", root_job))
        planner = stores.planner("1", max_stale=timedelta(1), when=root.stages, started=datetime.fromisoformat(started))
        return planner.plan(Selection("Prod", "report")).entries["db.host"].source.data

    with closing(stores):
        assert (child("load", hours(0)), child("report", hours(0))) == ("new", "old")
        outage(1)
        assert (child("load", hours(1)), child("report", hours(1))) == ("new", "old")
        with pytest.raises(Refusal, match="which ended at"):
            child("load", hours(3))


@pytest.mark.parametrize(("start", "is_usable"), [(1, True), (-1, False)], ids=["before-it", "in-force"])
def test_an_export_prepares_a_childs_entry_unless_another_root_could_change_it(runner, outage, start, is_usable):
    runner.publish(rollout((start, {"jobs": ["load"]})))
    runner.ok("export", "--env", "Prod", "--job", "report", "--max-stale", "1d")
    with closing(Stores(runner.environ, None)) as stores:
        root = stores.planner().plan(Selection("Prod", "load"))
        outage(0)
        child = stores.planner("1", max_stale=timedelta(1), when=root.stages, started=datetime.now(UTC))
        with nullcontext() if is_usable else pytest.raises(Refusal, match="nothing is cached"):
            assert child.plan(Selection("Prod", "report")).stages == root.stages


def test_a_runner_of_the_last_release_gets_the_right_value_from_the_server(server, tmp_path):
    project = server.project().publish(FILES)
    ctx = released_ctx(tmp_path, project.environ)
    for files, expected in ((rollout(1), "old"), (rollout(-1, until=1), "new"), (rollout(-2, until=-1), "old")):
        project.publish(files)
        done = ctx("run", *LOAD, "--", *HOST)
        assert (done.returncode, done.stdout.strip()) == (0, expected), done.stderr
