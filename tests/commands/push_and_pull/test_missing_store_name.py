"""With CTX_URL forgotten, neither the files nor an old local store stand in for the team's store."""

import re
import shutil
import sys

import pytest

import configsvc
from configsvc.model.problems import Refusal
from tests.support.servers import running_server

PRODUCTION = ("--env", "Production")
COMMON = (*PRODUCTION, "--group", "common")
READS = [
    ("export", *COMMON),
    ("get", "pool_max", *PRODUCTION),
    ("explain", "pool_max", *PRODUCTION),
    ("run", *COMMON, "--", sys.executable, "-c", ""),
    ("list", "jobs"),
    ("show", "hr_db"),
    ("impact", "hr_db"),
]
OTHERS = [
    ("check", *PRODUCTION),
    ("sync", "table", "sqlite:///contexts.db", *PRODUCTION),
    ("diff",),
    ("diff", "Test", "Production"),
    ("get", "pool_max", *PRODUCTION, "--at", "1"),
    ("push", "-m", "More"),
    ("pull",),
    ("pull", "--overwrite"),
    ("rollback", "1"),
    ("log",),
    ("blame", "hr_db", *PRODUCTION),
    ("tag", "v1"),
    ("audit",),
    ("protect", "Production"),
    ("change", "list"),
    ("token", "list"),
    ("token", "create", "ci", "--role", "runner"),
    ("serve",),
]


@pytest.fixture
def team(tmp_path):
    return {"CTX_DATABASE_URL": f"sqlite:///{tmp_path}/team.db"}


@pytest.fixture
def moved(example, team):
    """It was published to its own store, then as the same revision to the team's, and has an edit since."""
    example.ok("push", "-m", "Start")
    example.ok("push", "-m", "Start", env=team)
    example.ok("set", "hr_db.pool_max=9", *PRODUCTION)
    return example


def as_released(folder):
    """The locks of release 0.2.0 did not say which store they were from."""
    return folder.write({"ctx.lock": re.sub("store: .*\n", "", folder.text("ctx.lock"))})


def is_refused(result):
    return result.status != 0 and "another store" in result.err and "CTX_URL" in result.err and not result.out


@pytest.mark.parametrize("state", ["moved", "clone", "clone-with-released-lock"])
def test_each_command_is_refused_and_changes_nothing(moved, state):
    if state != "moved":
        shutil.rmtree(moved.root / ".ctx")
    if state == "clone-with-released-lock":
        as_released(moved)
    before = {path: content for path, content in moved.tree().items() if not path.endswith(("-wal", "-shm"))}

    assert [command for command in READS + OTHERS if not is_refused(moved.run(*command))] == []
    assert {path: moved.tree()[path] for path in before} == before
    assert (moved.root / ".ctx/store.db").exists() == (state == "moved")


def test_an_overwrite_does_not_go_to_the_old_store(moved):
    assert is_refused(moved.run("push", "-m", "More", "--overwrite"))
    assert is_refused(moved.run("backup", "store.backup"))
    assert "A push would be refused" in moved.ok("status").out


def test_the_files_are_read_when_they_are_meant(moved):
    for name, *rest in READS:
        assert "warning" not in moved.ok(name, "--draft", *rest).err
    assert moved.ok("get", "pool_max", *PRODUCTION, "--draft").out == "9\n"
    moved.ok("diff", "Test@draft", "Production@draft")
    moved.ok("validate")


def test_python_is_refused_too(moved):
    options = {"groups": ["common"], "directory": moved.root, "environ": {}}
    calls = [
        lambda: configsvc.fetch("Production", **options),
        lambda: next(iter(configsvc.watch("Production", **options))),
        lambda: configsvc.run([sys.executable, "-c", ""], "Production", **options),
    ]

    for call in calls:
        with pytest.raises(Refusal) as caught:
            call()
        assert caught.value.problems[0].code == "other-store"
    assert configsvc.fetch("Production", draft=True, **options)["inbox"]


def test_a_move_by_a_backup_counts_from_the_first_pull(example, team):
    example.ok("push", "-m", "Start")
    example.ok("backup", "store.backup")
    example.ok("restore", "store.backup", env=team)

    example.ok("pull", env=team)

    assert is_refused(example.run("push", "-m", "More"))


@pytest.mark.parametrize("is_released", [False, True])
def test_a_workspace_with_its_own_store_needs_no_flag(example, is_released):
    example.ok("push", "-m", "Start")
    if is_released:
        as_released(example)

    example.ok("set", "hr_db.pool_max=9", *PRODUCTION)

    assert example.ok("get", "pool_max", *PRODUCTION).out == "9\n"
    assert "revision 2" in example.ok("push", "-m", "More").out
    shutil.rmtree(example.root / ".ctx")
    assert example.ok("get", "pool_max", *PRODUCTION).out == "9\n"


def test_a_lost_local_store_is_restored_beside_a_released_lock(example):
    example.ok("push", "-m", "Start")
    example.ok("backup", "store.backup")
    shutil.rmtree(as_released(example).root / ".ctx")

    example.ok("restore", "store.backup")

    assert "Start" in example.ok("log").out


def test_deleting_the_lock_goes_back_to_the_local_store(moved):
    (moved.root / "ctx.lock").unlink()

    assert "revision 2" in moved.ok("push", "-m", "More", "--overwrite").out


def test_a_local_store_that_is_served_stays_the_workspace_s_own(example):
    example.ok("push", "-m", "Start")
    token = example.ok("token", "create", "ci", "--role", "editor").out.strip()
    example.ok("set", "hr_db.pool_max=9", *PRODUCTION)

    with running_server("", cwd=example.root) as server:
        example.ok("push", "-m", "More", env={"CTX_URL": server.url, "CTX_TOKEN": token})

    assert "More" in example.ok("log").out
    assert is_refused(example.run("get", "pool_max", *PRODUCTION))
