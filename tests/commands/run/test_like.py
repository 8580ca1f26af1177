"""`ctx run --like`, which repeats a recorded run."""

import json
from contextlib import closing
from datetime import UTC, datetime

import pytest

import configsvc
from configsvc.db.database import Database
from configsvc.model.runs import Delivery, Input, RunDetails, RunQuery, RunReport
from configsvc.store.local.project import Project
from tests.support.workspaces import clean_environ

FILES = {
    "schemas/db.yaml": """
        variables:
          host: {}
          region: {default: {env: REGION, default: none}}
          inbox: {default: /in}
          password: {secret: true}
    """,
    "schemas/jobs/load.yaml": """
        uses: [db]
        variables:
          day: {default: today}
          patient: {default: nobody, record: false}
          started: {type: datetime, default: {expr: run.now}}
          until: {type: int, state: true, default: 0}
    """,
    "schemas/jobs/child.yaml": """
        uses: [db]
        variables:
          part: {default: whole}
          seen: {type: int, state: true, default: 0}
    """,
    "schemas/jobs/plain.yaml": "uses: [db]\n",
    "environments/Dev.yaml": "load:\n  - {file: site.txt, optional: true}\n",
    "environments/Dev/db.yaml": "host: old\npassword: {env: DB_PASSWORD}\n",
}
LOAD = ("--env", "Dev", "--job", "load")


class Runner:
    def __init__(self, folder, environ):
        self.folder = folder
        self.environ = environ | {"DB_PASSWORD": "first-5ecret"}

    def run(self, *options, script="true", **environ):
        """Run a shell script as the job. Its output comes back as a list of words."""
        job = ("sh", "-c", f"echo $CTX_RUN_ID > id; ({script}) > out 2> err")
        self.folder.write({"id": "", "out": "", "err": ""})
        result = self.folder.run("run", *options, "--", *job, env=self.environ | environ)
        return result._replace(out=self.folder.text("out").split(), err=result.err + self.folder.text("err"))

    def ok(self, *options, **rest):
        result = self.run(*options, **rest)
        assert result.status == 0, result.err
        return result.out

    def record(self, *options, **rest):
        self.ok(*options, **rest)
        return self.folder.text("id").strip()

    def refused(self, *options, **rest):
        result = self.run(*options, **rest)
        assert (result.status, self.folder.text("id")) == (125, ""), result.err
        return result.err


@pytest.fixture
def runner(folder):
    folder.write(FILES).ok("push", "-m", "Start")
    return Runner(folder, {})


@pytest.fixture
def store(runner):
    with closing(Database(f"sqlite:///{runner.folder.root}/.ctx/store.db")) as database:
        yield Project(database, "default")


@pytest.mark.parametrize("through", ["files", "server"])
def test_a_repeat_has_the_old_version_and_inputs_and_todays_secret(runner, server, through):
    if through == "server":
        hosted = server.project().publish(FILES)
        runner.environ |= hosted.environ | {
            "CTX_TOKEN": hosted.new_token("runner", environments=["Dev"], jobs=["load"])
        }
    runner.folder.write({"site.txt": "inbox;/then"})
    run = runner.record(*LOAD, "--set", "day=monday", script="ctx return until=5", REGION="eu")
    changed = {"environments/Dev/db.yaml": "host: new\npassword: {env: DB_PASSWORD}\n"}
    runner.folder.write(changed | {"site.txt": "inbox;/now"})
    if through == "server":
        hosted.publish(changed)
    script = "echo $host $region $inbox $day $until $password"

    repeated = runner.ok("--like", run[:8], script=script, REGION="us", DB_PASSWORD="second-5ecret")

    assert repeated == ["old", "eu", "/then", "monday", "0", "second-5ecret"]
    assert runner.ok(*LOAD, script=script)[:5] == ["new", "none", "/now", "today", "5"]


def test_a_repeat_has_the_old_time_and_is_recorded_as_a_repeat(runner, store):
    details = RunDetails(
        datetime(2021, 2, 3, 4, 5, 6, tzinfo=UTC),
        [Input("reference", "env:REGION", unset=True), Input("state", "job.until", 7, version=1)],
    )
    store.runs.record([RunReport("Dev", "load", None, None, (), 1, "ab" * 8, status=1, details=details)], "etl")

    started, *rest = runner.ok(
        "--like", "ab" * 8, script='echo "$started" | tr " " T; echo $region $until', REGION="us"
    )

    assert (started[:19], rest) == ("2021-02-03T04:05:06", ["none", "7"])
    again = store.runs.get(runner.folder.text("id").strip())
    assert (again.details.like, again.details.now) == ("ab" * 8, details.now)
    assert runner.ok("--like", again.id, script="echo $until") == ["7"]


def test_no_state_moves(runner):
    run = runner.record(*LOAD)

    assert "does not move" in runner.run("--like", run, script="ctx return until=9").err
    assert runner.ok(*LOAD, script="echo $until") == ["0"]


def test_set_replaces_an_input(runner):
    run = runner.record(*LOAD, "--set", "day=monday", REGION="eu")

    assert runner.ok("--like", run, "--set", "day=friday", "--set", "region=us", script="echo $day $region") == [
        "friday",
        "us",
    ]


def test_each_input_that_was_not_recorded_is_named_and_can_be_supplied(runner):
    address = "postgresql://etl:5ecret-pw@db/x"
    run = runner.record(*LOAD, "--set", "patient=Ann Smith", "--set", "password=given-5ecret", REGION=address)
    runner.folder.write({"more.txt": "password=again-5ecret\nday=ignored\n"})

    message = runner.refused("--like", run, REGION="us")
    supplied = ("--set", "patient=Bo", "--set", "region=eu", "--load", "more.txt")

    assert all(name in message for name in ("job.patient", "db.password", "env:REGION"))
    assert runner.ok("--like", run, *supplied, script="echo $patient $region $password $day") == [
        "Bo",
        "eu",
        "again-5ecret",
        "today",
    ]


def test_a_row_needs_its_cells_again(runner):
    runner.folder.write({"rows.csv": "day\nmonday\n"})
    run = runner.record(*LOAD, "--each", "rows.csv")

    assert "--each" in runner.refused("--like", run)
    assert runner.ok("--like", run, "--set", "day=monday", script="echo $day") == ["monday"]


def test_only_a_secret_is_read_from_todays_implicit_load(runner):
    runner.folder.write({"site.txt": "inbox;/then\npassword;then-5ecret\n"})
    run = runner.record(*LOAD)
    runner.folder.write({"site.txt": "inbox;/now\nhost;now\npassword;now-5ecret\n"})

    assert runner.ok("--like", run, script="echo $inbox $host $password") == ["/then", "old", "now-5ecret"]
    (runner.folder.root / "site.txt").unlink()
    assert "db.password" in runner.refused("--like", run)


def test_a_run_that_was_refused_for_its_secret_can_be_repeated(runner, store):
    runner.refused(*LOAD, "--set", "day=monday", DB_PASSWORD=None)
    (run,) = store.runs.list(RunQuery())

    assert runner.ok("--like", run.id, script="echo $day $password") == ["monday", "first-5ecret"]


def test_a_run_whose_file_could_not_be_loaded_is_not_repeated_without_it(runner, store):
    runner.refused(*LOAD, "--load", "missing.txt")
    (run,) = store.runs.list(RunQuery())

    assert "cannot be repeated" in runner.refused("--like", run.id)


def test_a_repeat_that_lacked_an_input_is_not_repeated_without_it(runner, store):
    runner.refused("--like", runner.record(*LOAD, "--set", "patient=Ann Smith"))
    (run,) = store.runs.list(RunQuery(failed=True))

    assert "cannot be repeated" in runner.refused("--like", run.id)


def test_unpublished_files_must_be_the_same(runner):
    edited = {"environments/Dev/db.yaml": "host: edited\npassword: {env: DB_PASSWORD}\n"}
    runner.folder.write(edited)
    run = runner.record(*LOAD)

    assert runner.ok("--like", run, script="echo $host") == ["edited"]
    runner.folder.write(FILES)
    assert "same files are not here" in runner.refused("--like", run)


def test_options_that_contradict_the_run_are_refused(runner):
    run = runner.record(*LOAD)
    conflicts = {"--env": "Test", "--job": "plain", "--customer": "acme", "--group": "db", "--at": "1"}
    conflicts |= {"--max-stale": "1h", "--each": "rows.csv", "--load": "site.txt"}

    for option, value in conflicts.items():
        assert option in runner.refused("--like", run, option, value)
    assert "CTX_ENV" in runner.refused("--like", run, CTX_ENV="Test")
    assert "There is no run" in runner.refused("--like", "0" * 16)
    assert "--env" in runner.refused()
    assert "Inside a run" in runner.run(*LOAD, script=f"ctx run --like {run} -- true").err
    runner.ok("--like", run, "--env", "dev", "--job", "load")


def test_children_get_their_own_recorded_inputs_in_order_and_move_no_state(runner):
    child = "ctx run --job child -- sh -c 'echo $seen $region $inbox; ctx return seen=$((seen + 1))'"
    runner.folder.write({"site.txt": "inbox;/then"})
    run = runner.record(*LOAD, script=f"{child}; {child}", REGION="eu")
    runner.folder.write({"site.txt": "inbox;/now"})

    repeated = runner.run("--like", run, script=f"{child}; {child}; {child}", REGION="us")

    assert repeated.out == ["0", "eu", "/then", "1", "eu", "/then"]
    assert (repeated.status, "no matching child" in repeated.err) == (125, True)
    assert runner.ok("--env", "Dev", "--job", "child", script="echo $seen") == ["2"]


def test_children_that_start_in_another_order_are_matched_by_what_they_are_given(runner):
    eu, us = (f"REGION={name} ctx run --job plain -- printenv region" for name in ("eu", "us"))
    run = runner.record(*LOAD, script=f"{eu}; {us}")

    assert runner.ok("--like", run, script=f"{us}; {eu}") == ["us", "eu"]


def test_rows_of_a_child_are_matched_by_line(runner):
    runner.folder.write({"rows.csv": "part\nfirst\nsecond\n"})
    rows = "ctx run --job child --each rows.csv -- sh -c 'echo $part $seen; ctx return seen=$((seen + 1))'"
    run = runner.record(*LOAD, script=rows)

    assert runner.ok("--like", run, script=rows) == ["first", "0", "second", "1"]


def test_a_new_child_inherits_a_file_given_by_hand_and_says_what_it_reads_anew(runner):
    runner.folder.write({"more.txt": "host=given\n", "site.txt": "inbox;/then"})
    run = runner.record(*LOAD, "--load", "more.txt", REGION="eu")
    (runner.folder.root / "more.txt").unlink()
    runner.folder.write({"site.txt": "inbox;/now"})

    repeated = runner.run("--like", run, script="ctx run --job plain -- printenv host region inbox", REGION="us")

    assert repeated.out == ["given", "eu", "/then"]
    assert "as they are now: site.txt." in repeated.err


def test_a_command_inside_the_job_sees_what_the_job_got(runner):
    runner.folder.write({"site.txt": "inbox;/then"})
    run = runner.record(*LOAD, script="ctx return until=5", REGION="eu")
    runner.folder.write({"site.txt": "inbox;/now"})

    words = runner.ok("--like", run, script="ctx export --job load --format json --mask", REGION="us")

    assert {"until": 0, "region": "eu", "inbox": "/then"}.items() <= json.loads("".join(words)).items()


def test_python_repeats_a_run(runner):
    run = runner.record(*LOAD, "--set", "day=monday")
    options = {"directory": runner.folder.root, "environ": clean_environ(runner.environ)}

    assert configsvc.run(["sh", "-c", "test $day = monday"], like=run, **options).status == 0


@pytest.mark.parametrize("through", ["files", "server"])
def test_a_repeat_names_and_passes_its_values_as_the_run_did(runner, server, through):
    if through == "server":
        runner.environ |= server.project().publish(FILES).environ
    options = ("--prefix", "my_", "--upper", "--qualify", "--inherit", "none")
    run = runner.record(*LOAD, "--set", "host=given", *options)
    script = "env | grep -i ^[a-z_]*host=[go]; ctx get host --job plain"

    assert runner.ok("--like", run, script=script) == ["MY_DB_HOST=given", "old"]
    assert runner.ok("--like", run, "--prefix", "", "--inherit", "given", script=script) == ["DB_HOST=given", "given"]
    assert runner.ok("--like", run, "--no-upper", "--no-qualify", script=script) == ["my_host=given", "old"]


def test_a_repeat_is_delivered_as_the_run_was(runner, store):
    details = RunDetails(datetime.now(UTC), [Input("reference", "env:REGION", "eu")], delivery=Delivery("kettle"))
    store.runs.record([RunReport("Dev", "plain", None, None, (), 1, run := "a" * 16, status=1, details=details)], "etl")
    options = {"directory": runner.folder.root, "environ": clean_environ(runner.environ)}

    with pytest.raises(configsvc.Refusal, match="-file"):
        configsvc.run(["true"], like=run, **options)
    assert "which launcher" in runner.refused("--like", run)
    assert store.runs.get(store.runs.list(RunQuery(limit=1))[0].id).details.delivery.kind == "kettle"
    assert runner.ok("--like", run, "--as", "env", script="echo $host") == ["old"]


def test_last_is_refused_with_the_reason(runner):
    assert "`last` may be anyone's run" in runner.refused("--like", "last")


def test_a_secret_that_was_given_is_asked_for_in_a_file(runner):
    run = runner.record(*LOAD, "--set", "password=given-5ecret")
    runner.folder.write({"again.properties": "password=again-5ecret"})

    assert "Give it in a file with --load" in runner.refused("--like", run)
    assert runner.ok("--like", run, "--load", "again.properties", script="echo $password") == ["again-5ecret"]
