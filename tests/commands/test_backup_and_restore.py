"""Backups through the commands, and the stores of released formats."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from configsvc.db.database import Database
from configsvc.model.runs import Input, RunDetails
from tests.support.runs import NOON, Timeline, report, run_id
from tests.support.shared import ROOT
from tests.support.workspaces import Folder

STORED = sorted((ROOT / "tests/stored").glob("*.db"))


def history(folder, env):
    commands = [["log"], ["tag"], ["blame", "hr_db", "--env", "Production"], ["diff", "@1", "@head"]]
    return [folder.ok(*command, "--format", "json", env=env).json for command in commands]


def test_a_backup_restores_to_the_same_history_and_only_into_an_empty_store(example, database_url, tmp_path):
    example.ok("push", "-m", "Start")
    example.ok("set", "hr_db.port=2", "--env", "Production")
    example.ok("push", "-m", "Two")
    example.ok("tag", "v2")
    there, back = {"CTX_DATABASE_URL": database_url}, {"CTX_DATABASE_URL": f"sqlite:///{tmp_path}/back.db"}

    for source, target in ((None, there), (there, back)):
        example.ok("backup", "store.backup", env=source)
        example.ok("restore", "store.backup", env=target)

    assert history(example, there) == history(example, back) == history(example, None)
    assert example.ok("status", "--format", "json", env=there).json["base"] == 2
    assert "not empty" in example.run("restore", "store.backup", env=there).err


def test_an_empty_store_does_not_replace_a_backup(example, postgres):
    example.ok("push", "-m", "Start")
    example.ok("backup", "store.backup")
    before = example.tree()

    result = example.run("backup", "store.backup", env={"CTX_DATABASE_URL": postgres.create_database()})

    assert (result.status, example.tree()) == (1, before)


def test_no_secret_is_in_the_store(example):
    example.ok("push", "-m", "Start")
    runner = Folder(example.root.parent / "runner")

    runner.ok("pull", env={"CTX_DATABASE_URL": f"sqlite:///{example.root}/.ctx/store.db"})

    assert "environments/Production/hr_db.yaml" in runner.tree()
    assert not any(b"demo-not-a-real-password" in (content or b"") for content in runner.tree().values())


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.stem)
def test_a_store_of_each_released_format_opens_whole(folder, stored, tmp_path, database_url):
    env = {"CTX_DATABASE_URL": f"sqlite:///{shutil.copy(stored, tmp_path / 'old.db')}"}
    folder.ok("backup", tmp_path / "backup", env=env)
    folder.ok("restore", tmp_path / "backup", env={"CTX_DATABASE_URL": database_url})

    for store in (env, {"CTX_DATABASE_URL": database_url}):
        log, tags, blame, _ = history(folder, store)
        ports = [folder.ok("get", "port", "--env=Staging", f"--at={at}", env=store).out for at in (1, "moved", 3)]
        other = folder.ok("log", "--format", "json", env=store | {"CTX_PROJECT": "other"}).json

        assert [(entry["revision"], entry["author"]) for entry in log["revisions"]] == [
            (3, "ops"),
            (2, "dba"),
            (1, "etl"),
        ]
        assert ports == ["5432\n", "6432\n", "5432\n"]
        assert (tags["tags"][0]["name"], blame["variables"][1]["revision"], len(other["revisions"])) == ("moved", 3, 1)
    folder.ok("pull", env=env)
    folder.ok("set", "hr_db.port=7", "--env", "Production")
    assert folder.ok("push", "-m", "Four", "--format", "json", env=env).json["revision"] == 4


def test_stored_access_and_requests_open_whole(folder, tmp_path):
    env = {"CTX_DATABASE_URL": f"sqlite:///{shutil.copy(ROOT / 'tests/stored/format-0004.db', tmp_path / 'old.db')}"}

    def listed(key, *command):
        return folder.ok(*command, "--format", "json", env=env).json[key]

    assert [(t["name"], t["environments"]) for t in listed("tokens", "token", "list")] == [("nightly", ["Production"])]
    assert [item["pattern"] for item in listed("allowances", "allow")] == ["vault:secret/staging/*"]
    assert [hook["shown"] for hook in listed("webhooks", "webhook", "list")] == ["env:CHAT_URL"]
    assert [request["comments"][0]["text"] for request in listed("requests", "change", "list")] == ["Why five?"]
    assert len(listed("entries", "audit")) == 5
    folder.ok("change", "approve", "1", env=env | {"CTX_AUTHOR": "dba"})
    assert (
        folder.ok("get", "pool_max", "--env", "Test", "--at", "4", env=env | {"TALEND_CONTEXT_DIRECTORY": "/none"}).out
        == "5\n"
    )


def test_a_backup_of_format_0004_takes_runs_that_the_next_backup_keeps(folder, tmp_path, database_url):
    old, again = shutil.copy(ROOT / "tests/stored/format-0004.db", tmp_path / "old"), f"sqlite:///{tmp_path}/again.db"
    with closing(sqlite3.connect(old)) as file:
        file.executescript(f"PRAGMA journal_mode = DELETE; PRAGMA application_id = {int.from_bytes(b'ctxB')}")
    folder.ok("restore", old, env={"CTX_DATABASE_URL": database_url})

    with closing(Database(database_url)) as first, closing(Database(again)) as second:
        before, after = Timeline(first), Timeline(second)
        details = RunDetails(NOON, (Input("set", "job.day", NOON),), files=before.project.revision("2").digest)
        before.record(report(1, 0, revision=None, details=details), report(2))
        before.runs.keep(7, "ann")
        folder.ok("backup", tmp_path / "new", env={"CTX_DATABASE_URL": database_url})
        folder.ok("restore", tmp_path / "new", env={"CTX_DATABASE_URL": again})

        success = after.runs.last_success(run_id(2))
        assert (success, success.revision, success.details) == (before.runs.get(run_id(1)), 2, details)
        assert (after.listed(), after.runs.days_kept()) == ([2, 1], 7)
