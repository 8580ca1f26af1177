"""Racing and killed writers leave only whole revisions, and lose none that was acknowledged."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from configsvc.model.revisions import GroupVersion, tree_digest
from tests.db import committer
from tests.db.histories import NOON, files


@pytest.fixture
def start(database_url):
    """Starts one committer for each list of arguments, and lets them all go at the same moment."""
    with ExitStack() as stack:

        def start_(*arguments):
            processes = []
            for each in arguments:
                command = [sys.executable, "-m", committer.__name__, database_url, *each]
                process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
                processes.append(stack.enter_context(process))
                stack.callback(process.kill)
            assert [process.stdout.readline() for process in processes] == ["ready\n"] * len(processes)
            for process in processes:
                print(file=process.stdin, flush=True)
            return processes

        yield start_


def whole_revisions(history):
    """Their messages, once each is known to have all its parts, with nothing left of any other."""
    log = history.log(None, None, 10_000)[::-1]
    for number, (revision, _, versions, _) in enumerate(log, 1):
        assert revision.message == f"{number} {revision.author}"
        assert files(history, number) == dict.fromkeys("ab", revision.message.encode())
        assert revision.digest == tree_digest(history.tree(number))
        assert versions == (GroupVersion("Prod", "db", number),)
    assert history.sources(0) == {entry.revision.message: entry.revision.number for entry in log}
    assert history.last_changes("Prod", "db", ["host"]) == ({"host": log[-1].revision} if log else {})
    return [entry.revision.message for entry in log]


def test_eight_processes_migrate_and_commit_at_once(start, history):
    processes = start(*([f"writer{n}", "5"] for n in range(8)))
    acknowledged = [line for process in processes for line in process.stdout.read().splitlines()]

    assert [process.wait() for process in processes] == [0] * 8
    assert len(acknowledged) == 40
    assert sorted(acknowledged) == sorted(whole_revisions(history))


def test_eight_threads_share_one_database(history):
    def work(name):
        made = committer.commit(history, name)
        return made.message, history.add_tag("first", made.number, name, NOON)

    with ThreadPoolExecutor(8) as pool:
        messages, tags = zip(*pool.map(work, map(str, range(24))), strict=True)

    assert sorted(messages) == sorted(whole_revisions(history))
    assert set(tags) == {history.tag("first")}


@pytest.mark.parametrize(
    ("commits", "statement"),
    [
        pytest.param(0, "CREATE TABLE ctx_sources", id="in-the-migration"),
        pytest.param(2, "INSERT INTO ctx_documents", id="between-old-and-new-documents"),
        pytest.param(2, "COMMIT", id="before-the-commit"),
    ],
)
def test_a_writer_killed_in_a_transaction(start, history, commits, statement):
    (process,) = start(["killed", str(commits), statement])
    *acknowledged, last = [process.stdout.readline().strip() for _ in range(commits + 1)]
    process.kill()
    process.wait()

    assert last == "paused"
    following = committer.commit(history, "next")
    assert whole_revisions(history) == [*acknowledged, following.message]


def test_racing_writers_killed_wherever_they_are(start, history):
    processes = start(*([f"writer{n}", "-1"] for n in range(3)))
    acknowledged = []
    for process in processes:
        acknowledged += [process.stdout.readline().strip() for _ in range(4)]
        process.kill()
        acknowledged += [line.strip() for line in process.stdout if line.endswith("\n")]

    acknowledged.append(committer.commit(history, "next").message)
    assert set(acknowledged) <= set(whole_revisions(history))
