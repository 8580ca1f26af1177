"""Pushes that race, and pushes that are killed."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import yaml

from tests.support.team import SCHEMA
from tests.support.workspaces import clean_environ

FILES = ["environments/Dev/g.yaml", "environments/Test/g.yaml"]
NAMES = [f"v{number}" for number in range(8)]
START = {SCHEMA: "variables:\n" + "".join(f"  {name}: {{default: '0'}}\n" for name in NAMES)} | dict.fromkeys(FILES, "")

KILLED_PUSH = """
import os, signal, sys
from sqlalchemy import Engine, event
from configsvc.cli.main import ctx
from configsvc.workspace.transaction import Transaction

def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)

writes = []

@event.listens_for(Engine, "after_cursor_execute")
def count(_connection, _cursor, statement, *_):
    if statement.lstrip().startswith(("INSERT", "UPDATE")):
        writes.append(statement)
        if sys.argv[1] == f"write {len(writes)}":
            die()

@event.listens_for(Engine, "commit")
def before_commit(_connection):
    if writes and sys.argv[1] == "commit":
        die()

if sys.argv[1] == "lock":
    Transaction._swap = die
ctx(["push", "-m", "killed"])
"""


def edit(desk, name, value):
    """In both files, so that half a revision would show."""
    for environment in ("Dev", "Test"):
        desk.ok("set", f"g.{name}={value}", "--env", environment)
    return desk


def whole(documents):
    dev, test = (yaml.safe_load(documents[file]) or {} for file in FILES)
    assert dev == test
    return dev


def test_of_eight_pushes_at_once_none_that_is_acknowledged_is_lost(any_team):
    any_team.founder(files=START)
    desks = [edit(any_team.joiner(name), name, "x") for name in NAMES]

    def push(desk):
        return desk.spawn("push", "-m", desk.name, "--format", "json", "--timeout", "120", env=desk.environ)

    with ThreadPoolExecutor(len(desks)) as pool:
        results = list(pool.map(push, desks))

    assert sorted(result.status for result in results) == [0] + [1] * 7
    for desk, result in zip(desks, results, strict=True):
        if result.status == 0:
            assert whole(any_team.published(json.loads(result.out)["revision"])) == {desk.name: "x"}
        else:
            assert "would undo revision 2" in result.err
            desk.ok("pull")
            desk.push()
    assert [len(whole(any_team.published(number))) for number in range(1, 10)] == list(range(9))


def test_a_killed_push_leaves_a_whole_revision_or_none(direct_team):
    ann = direct_team.founder(files=START)

    for head, moment in enumerate(["write 2", "commit", "lock"], start=1):
        before = whole(direct_team.published())
        edit(ann, "v0", moment)
        command = [sys.executable, "-c", KILLED_PUSH, moment]
        killed = subprocess.run(command, cwd=ann.root, env=clean_environ(ann.environ), capture_output=True)

        assert (killed.returncode, killed.stdout) == (-signal.SIGKILL, b""), killed.stderr
        assert whole(direct_team.published()) == ({"v0": moment} if moment == "lock" else before)
        assert ann.push() == head + 1
        assert whole(direct_team.published()) == {"v0": moment}
