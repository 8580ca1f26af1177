"""A backup is one whole state of a store, and restores to the same history on either database."""

import os
import sqlite3
import tracemalloc
import zlib
from contextlib import closing
from datetime import UTC, datetime

import pytest
from sqlalchemy import Column, Integer, Table, Text, func, insert, select

from configsvc.db import migrate
from configsvc.db.backup import backup, restore
from configsvc.db.tables import metadata
from configsvc.model.access import AuditEntry, AuditQuery, Grant
from configsvc.model.problems import Refusal
from configsvc.model.revisions import Touched
from tests.db.histories import everything, execute, files, fill, push
from tests.support.databases import KINDS

HEADS = {"default": 2, "other": 1}


@pytest.fixture
def original(open_database, new_database_url):
    database = open_database(new_database_url("sqlite"))
    fill(database)
    return database


@pytest.fixture
def saved(original, tmp_path):
    backup(original, tmp_path / "saved")
    return tmp_path / "saved"


@pytest.fixture
def empty(open_database, new_database_url):
    return open_database(new_database_url("sqlite"))


def row_counts(database):
    tables = [table for table in metadata.sorted_tables if table.name not in ("ctx_sign_ins", "ctx_submissions")]
    with database.transactions.reading() as connection:
        return [connection.scalar(select(func.count()).select_from(table)) for table in tables]


def alter(path, statement, *parameters):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute(statement, parameters)


def interrupt(done, total):
    if done == total:
        raise KeyboardInterrupt


@pytest.mark.parametrize("kind", KINDS)
def test_a_backup_restores_to_the_same_history(database, open_database, new_database_url, tmp_path, kind):
    fill(database)
    path, restored, reports = tmp_path / "saved", open_database(new_database_url(kind)), []

    assert backup(database, path) == HEADS
    written = path.read_bytes()
    assert restore(restored, path, lambda *report: reports.append(report)) == HEADS

    assert everything(restored) == everything(database)
    assert all(row_counts(database))
    assert row_counts(restored) == row_counts(database)
    assert reports[-1] == (sum(row_counts(database)),) * 2
    assert [(file.read_bytes(), file.stat().st_mode & 0o777) for file in tmp_path.iterdir()] == [(written, 0o600)]
    assert push(restored.history("default"), {"a": b"3"}).number == 3


def test_text_that_copy_treats_specially_is_restored_as_it_was(original, database, tmp_path):
    texts = ["\\N", "\\.", "a\tb\r\n\\.\n", "", "\0\x1a\ud800", "\\x41", "%s ?", "é😀"]
    now, query = datetime.now(UTC), AuditQuery(action="fetch", limit=100)
    original.audit("default").add(AuditEntry(now, text, "fetch", job=text, detail={text: text}) for text in texts)

    backup(original, tmp_path / "saved")
    restore(database, tmp_path / "saved")

    restored = database.audit("default").find(query, Grant(("admin",)))
    assert restored == original.audit("default").find(query, Grant(("admin",)))
    assert {entry.job for entry in restored} >= set(texts)


def test_a_commit_during_a_backup_is_neither_blocked_nor_in_it(database, history, empty, tmp_path):
    fill(database)
    before = everything(database)

    backup(database, tmp_path / "saved", lambda done, _: push(history, {"a": b"%d" % done}, [Touched("Prod", "db")]))
    restore(empty, tmp_path / "saved")

    assert history.head().number > 2
    assert everything(empty) == before


def test_a_later_table_is_copied_and_goes_on_counting(original, database, tmp_path, monkeypatch):
    later = Table("ctx_later", metadata, Column("id", Integer, primary_key=True), Column("note", Text))
    upgrade = migrate.upgrade
    monkeypatch.setattr(migrate, "upgrade", lambda connection: (upgrade(connection), later.create(connection)))
    try:
        with original.transactions.writing() as connection:
            later.create(connection)
            connection.execute(insert(later), {"note": "old"})
        backup(original, tmp_path / "saved")
        restore(database, tmp_path / "saved")
        with database.transactions.writing() as connection:
            connection.execute(insert(later), {"note": "new"})
            assert sorted(connection.execute(select(later))) == [(1, "old"), (2, "new")]
    finally:
        metadata.remove(later)


def test_only_a_finished_backup_replaces_an_earlier_one(original, saved, empty):
    before = saved.read_bytes()
    push(original.history("other"), {"a": b"2"})

    with pytest.raises(KeyboardInterrupt):
        backup(original, saved, interrupt)
    assert [file.read_bytes() for file in saved.parent.iterdir()] == [before]

    backup(original, saved)
    assert restore(empty, saved) == {"default": 2, "other": 2}


def test_a_damaged_store_does_not_replace_a_good_backup(original, saved):
    before = saved.read_bytes()
    execute(original, "DELETE FROM ctx_documents WHERE path = 'c'")

    with pytest.raises(Refusal, match=r"The store .* is damaged"):
        backup(original, saved)
    assert saved.read_bytes() == before


@pytest.mark.parametrize("name", ["notes", "folder", "store.db", "store.db-wal", "store.db-journal", "link", "hard"])
def test_a_backup_replaces_nothing_else(open_database, tmp_path, name):
    database = open_database(f"sqlite:///{tmp_path}/store.db")
    fill(database)
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "folder").mkdir()
    (tmp_path / "link").symlink_to("store.db")
    (tmp_path / "hard").hardlink_to(tmp_path / "store.db")
    before = {file: file.stat().st_ino for file in tmp_path.iterdir()}

    with pytest.raises(Refusal) as caught:
        backup(database, tmp_path / name)
    assert caught.value.problems[0].code == "not-a-backup"
    assert {file: file.stat().st_ino for file in tmp_path.iterdir()} == before


def test_a_backup_that_became_a_store_is_not_replaced(original, saved, open_database):
    used = open_database(f"sqlite:///{saved}")
    push(used.history("default"), {"a": b"only here"})
    used.close()

    with pytest.raises(Refusal, match="is not a backup"):
        backup(original, saved)


def test_files_that_cannot_be_used(original, empty, tmp_path):
    (tmp_path / "notes").write_text("mine")

    with pytest.raises(Refusal, match="cannot be written: No such file"):
        backup(original, tmp_path / "absent" / "saved")
    with pytest.raises(Refusal, match="cannot be read: No such file"):
        restore(empty, tmp_path / "absent")
    for path in (tmp_path, tmp_path / "notes"):
        with pytest.raises(Refusal, match="is not a backup"):
            restore(empty, path)


def test_restore_refuses_a_store_that_is_not_empty(saved, database):
    push(database.history("unrelated"), {})
    before = row_counts(database)

    with pytest.raises(Refusal, match="is not empty"):
        restore(database, saved)
    assert row_counts(database) == before


def test_an_interrupted_restore_leaves_the_store_empty(saved, database):
    with pytest.raises(KeyboardInterrupt):
        restore(database, saved, interrupt)

    assert not any(row_counts(database))
    assert restore(database, saved) == HEADS


def test_nobody_commits_during_a_restore(saved, database, open_database, database_url):
    other = open_database(database_url, timeout=0.01).history("unrelated")

    def commit(*_):
        with pytest.raises(Refusal, match="is busy"):
            push(other, {})

    assert restore(database, saved, commit) == HEADS


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        pytest.param(["UPDATE ctx_blobs SET content = ?", zlib.compress(b"x")], "match its hash", id="other-content"),
        pytest.param(["UPDATE ctx_blobs SET content = x'00'"], "fails its checksum", id="garbled-content"),
        pytest.param(["DELETE FROM ctx_blobs"], "refers to one that is missing", id="lost-blobs"),
        pytest.param(["DELETE FROM ctx_documents WHERE path = 'b'"], "revision 1 .* digest", id="lost-old-document"),
        pytest.param(["UPDATE ctx_documents SET anchor = 9"], "wrong revisions", id="misfiled-document"),
        pytest.param(["UPDATE ctx_projects SET head = 3"], "a revision is missing", id="lost-revision"),
        pytest.param(["UPDATE ctx_tags SET time = 'noon'"], "column's type", id="wrong-type"),
        pytest.param(["UPDATE ctx_audit SET times = 'many'"], "column's type", id="text-for-a-number"),
        pytest.param(["UPDATE ctx_tags SET time = 1 << 62"], "column's type", id="time-out-of-range"),
        pytest.param(["UPDATE ctx_request_documents SET content = x'00'"], "fails its checksum", id="garbled-request"),
        pytest.param(["DROP TABLE ctx_tags"], "not those of a store", id="lost-table"),
        pytest.param([f"UPDATE {migrate.VERSION_TABLE} SET version_num = '9999'"], "format 9999", id="newer"),
    ],
)
def test_a_bad_backup_is_not_restored(saved, empty, damage, cause):
    alter(saved, *damage)

    with pytest.raises(Refusal, match=cause) as caught:
        restore(empty, saved)
    assert "format" in cause or str(caught.value).startswith(f"The backup {saved} is damaged")
    assert not any(row_counts(empty))


@pytest.mark.parametrize("lost", [1, 4096])
def test_a_truncated_backup_is_not_restored(saved, empty, lost):
    os.truncate(saved, saved.stat().st_size - lost)
    with pytest.raises(Refusal, match=r"The backup .* is damaged"):
        restore(empty, saved)


def test_memory_does_not_grow_with_the_store(database, history, empty, tmp_path):
    documents = {str(n): b"%d" % n + bytes(100_000) for n in range(400)}
    push(history, documents)

    tracemalloc.start()
    try:
        backup(database, tmp_path / "saved")
        restore(empty, tmp_path / "saved")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert peak < sum(map(len, documents.values())) / 2
    assert files(empty.history("default"), 1) == documents
