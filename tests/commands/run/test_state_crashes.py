"""Kill the job, ctx and the server at each step.

A watermark never moves without a recorded success, and a success that ctx reports has moved it.
"""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from configsvc.db.database import Database
from configsvc.model.revisions import Authorship
from configsvc.model.runs import SUCCEEDED, RunQuery
from configsvc.model.state import StateOwner
from configsvc.store.local.project import Project
from tests.support import dying_ctx, servers
from tests.support.dying_ctx import AFTER_COMMIT, BEFORE_COMMIT
from tests.support.processes import wait_until
from tests.support.servers import running_server
from tests.support.workspaces import CTX, clean_environ, encoded

FILES = {
    "schemas/jobs/load.yaml": """
        variables:
          first: {type: int, state: true, default: 0}
          second: {type: int, state: true, default: 0}
    """,
    "environments/Dev.yaml": "",
}
RUN = ("run", "--env=Dev", "--job=load", "--timeout=2", "--", "sh", "-ec")
RETURN = 'ctx return first=$((first + 1)); echo second=$((second + 1)) > "$CTX_RESULTS_FILE"'
PAUSE = "echo $$; read _"
"""The job prints its process ID, and waits for a line."""
JOBS = {"before-the-return": f"{PAUSE}; {RETURN}", "after-the-return": f"{RETURN}; {PAUSE}"}
ONE_DATABASE = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
"""For a death before the save begins, which is the same with either database."""


@pytest.fixture
def project(database_url):
    with closing(Database(database_url)) as database:
        project = Project(database, "default")
        project.push(0, encoded(FILES), Authorship("etl", "Add the job"))
        yield project


@pytest.fixture
def direct(database_url):
    return {"CTX_DATABASE_URL": database_url}


@pytest.fixture
def dying(tmp_path):
    """The path of a program that is `ctx`, but dies at the step in DIE_AT."""
    (program := tmp_path / "ctx").write_text(f'#!/bin/sh\nexec "{sys.executable}" -P "{dying_ctx.__file__}" "$@"\n')
    program.chmod(0o755)
    return str(program)


@pytest.fixture
def start(folder):
    """A function that starts `ctx run` in a process group of its own."""
    with ExitStack() as stack:

        def start(job, environ, program=CTX):
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            options = {"cwd": folder.root, "env": clean_environ(environ), "text": True, "start_new_session": True}
            process = stack.enter_context(subprocess.Popen([program, *RUN, job], **pipes, **options))
            stack.callback(process.kill)
            return process

        yield start


def finish(process):
    """Let the job go on, and return the exit status and the standard error of ctx."""
    err = process.communicate("\n", timeout=120)[1]
    return process.returncode, err


def watermark(project):
    """Return how often the state has moved, after checking that each move was whole and has its recorded success."""
    values = project.state.read(StateOwner("Dev", "load"), 1)
    successes = [run.id for run in project.runs.list(RunQuery()) if run.outcome == SUCCEEDED]
    if values:
        first, second = values
        assert (first.value, first.version, first.run) == (second.value, second.version, second.run)
        assert first.value == first.version
        assert first.run in successes
    return values[0].value if values else 0


def assert_recovers(project, folder, direct, moves):
    """The next run goes on from there, and no lock of the dead process is in its way."""
    assert watermark(project) == moves
    folder.ok(*RUN, 'printf "first=$((first + 1))\nsecond=$((second + 1))" > "$CTX_RESULTS_FILE"', env=direct)
    assert watermark(project) == moves + 1


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state[:1] in ("", "Z")


@ONE_DATABASE
@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
@pytest.mark.parametrize("victim", ["job", "ctx"])
def test_a_run_that_is_killed_moves_nothing(project, folder, direct, start, victim, job):
    process = start(job, direct)
    pid = int(process.stdout.readline())

    os.kill(pid if victim == "job" else process.pid, signal.SIGKILL)

    assert finish(process)[0] == (128 + signal.SIGKILL if victim == "job" else -signal.SIGKILL)
    wait_until(lambda: has_ended(pid), "the job has ended")
    assert SUCCEEDED not in [run.outcome for run in project.runs.list(RunQuery())]
    assert_recovers(project, folder, direct, 0)


@pytest.mark.parametrize("step", dying_ctx.STEPS)
def test_ctx_dies_while_it_saves(project, folder, direct, start, dying, step):
    status, err = finish(start(RETURN, direct | {"DIE_AT": step}, dying))

    assert status == -signal.SIGKILL, err
    moves = int(step == AFTER_COMMIT)
    assert [run.outcome for run in project.runs.list(RunQuery())].count(SUCCEEDED) == moves
    assert_recovers(project, folder, direct, moves)


@ONE_DATABASE
@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_the_server_dies_while_the_job_runs(project, folder, direct, database_url, start, job):
    with running_server(database_url) as server:
        process = start(job, server.project("default").environ)
        assert process.stdout.readline()

        server.kill()

        status, err = finish(process)
    assert (status, "ctx state set first=1 second=1" in err) == (125, True), err
    assert_recovers(project, folder, direct, 0)


@pytest.mark.parametrize(
    ("step", "has_replica", "moves"),
    [
        pytest.param(BEFORE_COMMIT, False, 0, id="before-commit"),
        pytest.param(AFTER_COMMIT, False, 1, id="before-the-reply"),
        pytest.param(BEFORE_COMMIT, True, 1, id="before-commit-with-a-replica"),
        pytest.param(AFTER_COMMIT, True, 1, id="before-the-reply-with-a-replica"),
    ],
)
def test_the_server_dies_while_it_saves(
    project, folder, direct, database_url, start, dying, monkeypatch, step, has_replica, moves
):
    with ExitStack() as stack:
        replicas = [stack.enter_context(running_server(database_url))] if has_replica else []
        monkeypatch.setattr(servers, "CTX", dying)
        server = stack.enter_context(running_server(database_url, {"DIE_AT": step}))
        urls = ",".join(each.url for each in (server, *replicas))

        status, err = finish(start(RETURN, server.project("default").environ | {"CTX_URL": urls}))

        assert server.process.wait(60) == -signal.SIGKILL
    # Without a reply, ctx cannot know. With one from the replica, it must not take its own save for another run's.
    assert (status, "may not be saved" in err) == ((0, False) if has_replica else (125, True)), err
    assert "while it was running" not in err
    assert_recovers(project, folder, direct, moves)
