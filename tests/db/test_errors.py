"""Whatever goes wrong with a database is a refusal that names the cause and holds nothing secret."""

import errno
import os
import re
import secrets
import socket
import sqlite3
import struct
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from configsvc.db.commits import Writer
from configsvc.db.database import Database
from configsvc.model.problems import Refusal, Status
from configsvc.model.revisions import Authorship
from tests.db.histories import NOON, execute, files, push
from tests.support.processes import free_port

CANARY = "canary-7f3a"


def refused(action):
    """The code, status and text of the refusal, once it is clear that it leads to no secret."""
    with pytest.raises(Refusal) as caught:
        action()
    refusal = caught.value
    assert refusal.__cause__ is None
    assert refusal.__context__ is None
    assert CANARY not in "".join(traceback.format_exception(refusal)) + repr(refusal.problems)
    (problem,) = refusal.problems
    return problem.code, problem.status, f"{problem.message} {problem.hint}"


def opening(url, **options):
    def head():
        with closing(Database(url, **options)) as database:
            database.history("default").head()

    return refused(head)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        pytest.param("", "cannot be read", id="empty"),
        pytest.param(f"host=127.0.0.1 password={CANARY}", "cannot be read", id="keywords"),
        pytest.param(f"mysql://u:{CANARY}@127.0.0.1:1/d", '"mysql", which is not supported', id="another-database"),
        pytest.param("sqlite://", "no SQLite file", id="no-file"),
        pytest.param("sqlite:///:memory:", "no SQLite file", id="memory"),
        pytest.param("sqlite:///a\0b", "cannot be read", id="nul"),
        pytest.param("sqlite:///a\ud800", "cannot be read", id="surrogate-in-path"),
        pytest.param(f"postgresql://u:a@{CANARY}@127.0.0.1:1/d", "%40", id="at-in-password"),
        pytest.param(f"postgresql://u:1/{CANARY}@127.0.0.1:1/d", "%2F", id="slash-in-password"),
        pytest.param(f"postgresql://u:%{CANARY[2:]}{CANARY}@127.0.0.1:1/d", "%25", id="percent-in-password"),
        pytest.param(f"postgresql://u:{CANARY}\udcff@127.0.0.1:1/d", "cannot be read", id="surrogate-in-password"),
        pytest.param(f"postgresql://u:{CANARY}/d", "cannot be read", id="host-forgotten"),
        pytest.param(f"postgresql://127.0.0.1:1/d?{CANARY}=1", "cannot be read", id="unknown-option"),
        pytest.param(f"postgresql://127.0.0.1:1/d?sslmode={CANARY}", "option is invalid", id="bad-option"),
        pytest.param(f"postgresql://127.0.0.1:1/d?connect_timeout={CANARY}", "option is invalid", id="bad-timeout"),
    ],
)
def test_a_bad_url(url, cause):
    code, status, text = opening(url)
    assert (code, status) == ("store-url", Status.INVALID)
    assert cause in text


def test_a_missing_driver_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    _, status, text = opening(f"postgresql://u:{CANARY}@127.0.0.1:1/d")
    assert status == Status.INVALID
    assert re.search(r'Run: .*pip install .*"psycopg\[binary]>=[\d.]+"', text)


@pytest.mark.parametrize("scheme", ["postgres", "postgresql+psycopg"])
def test_other_spellings_of_postgresql(open_database, new_database_url, scheme):
    url = new_database_url("postgresql").replace("postgresql", scheme, 1)
    assert push(open_database(url).history("default"), {}).number == 1


def test_a_server_that_is_down():
    port = free_port()
    code, status, text = opening(f"postgresql://u:{CANARY}@127.0.0.1:{port}/d")
    assert (code, status) == ("store-unreachable", Status.UNREACHABLE)
    assert f'"d" at 127.0.0.1:{port} cannot be reached: nothing is listening' in text


def test_a_server_that_never_answers():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        _, status, text = opening(f"postgresql://u:{CANARY}@127.0.0.1:{silent.getsockname()[1]}/d", timeout=0.1)
    assert status == Status.UNREACHABLE
    assert "did not answer in time" in text


@pytest.mark.parametrize("password", [f":{CANARY}", ""], ids=["wrong-password", "no-password"])
def test_a_refused_login(postgres, password):
    url = postgres.url().replace(f":{postgres.password}", password)
    assert opening(url)[:2] == ("store-login", Status.DENIED)


@pytest.mark.parametrize(
    "last_words", [b"", b"terminating connection due to administrator command", b"Verbindung wird abgebrochen"]
)
def test_a_server_that_dies_during_the_login_has_not_refused_it(last_words):
    def ask_for_the_password_and_hang_up(listener):
        with listener.accept()[0] as connection:
            connection.recv(1024)
            connection.sendall(struct.pack("!cii", b"R", 8, 3))
            connection.recv(1024)
            listener.close()
            if last_words:
                fields = b"SFATAL\0C57P01\0M" + last_words + b"\0\0"
                connection.sendall(struct.pack("!ci", b"E", 4 + len(fields)) + fields)

    with socket.create_server(("127.0.0.1", 0)) as dying, ThreadPoolExecutor(1) as pool:
        pool.submit(ask_for_the_password_and_hang_up, dying)
        url = f"postgresql://etl:{CANARY}@127.0.0.1:{dying.getsockname()[1]}/ctx?sslmode=disable&gssencmode=disable"
        assert refused(Database(url).history("default").head)[:2] == ("store-unreachable", Status.UNREACHABLE)


def test_a_writer_that_falls_silent_does_not_keep_others_out(open_database, new_database_url, monkeypatch):
    monkeypatch.setattr("configsvc.db.postgresql._SILENT_WRITER", "200ms")
    url = new_database_url("postgresql")
    frozen, history = open_database(url).transactions, open_database(url, timeout=5).history("default")
    history.commit(0, {}, Authorship("etl", "First"), [], NOON)

    def freeze():
        with frozen.writing() as connection:
            assert Writer(frozen.backend, connection, "default").move_head(1)
            monkeypatch.undo()
            history.commit(1, {}, Authorship("etl", "Second"), [], NOON)
            connection.exec_driver_sql("SELECT 1")

    assert refused(freeze)[:2] == ("store-unreachable", Status.UNREACHABLE)
    assert history.head().message == "Second"


def test_a_missing_database(postgres, tmp_path):
    for url in (postgres.url("absent"), f"sqlite:///{tmp_path}/absent/store.db", f"sqlite:///{tmp_path}"):
        assert opening(url)[:2] == ("store-missing", Status.INVALID)


def test_a_read_only_user_reads_but_neither_migrates_nor_writes(postgres, open_database, new_database_url):
    url, user = new_database_url("postgresql"), f"reader_{secrets.token_hex(4)}"
    postgres.query(f"CREATE ROLE {user} LOGIN PASSWORD '{CANARY}'")
    postgres.query(f"GRANT pg_read_all_data TO {user}")
    postgres.query("REVOKE CREATE ON SCHEMA public FROM PUBLIC", database=url.rpartition("/")[2])
    reader = open_database(url.replace(f"{postgres.user}:{postgres.password}", f"{user}:{CANARY}")).history("default")

    assert refused(reader.head)[:2] == ("store-denied", Status.DENIED)
    push(open_database(url).history("default"), {"a": b"1"})
    assert files(reader, 1) == {"a": b"1"}
    assert refused(lambda: push(reader, {CANARY: CANARY.encode()}))[:2] == ("store-denied", Status.DENIED)


def test_a_lock_held_past_the_timeout_stops_writers_and_not_readers(open_database, database_url, database, history):
    head = push(history, {"a": b"1"})
    waiting = open_database(database_url, timeout=0.05).history("default")

    with database.transactions.writing() as connection:
        connection.exec_driver_sql("UPDATE ctx_projects SET head = head")
        assert refused(lambda: push(waiting, {CANARY: b""}))[:2] == ("store-locked", Status.UNREACHABLE)
        assert waiting.head() == head
    assert push(waiting, {}).number == 2


def test_connections_that_the_server_ended_are_replaced(postgres, open_database, new_database_url):
    url = new_database_url("postgresql")
    history = open_database(url).history("default")
    head = push(history, {})

    sessions = "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = %s AND usename = %s"
    assert (True,) in postgres.query(sessions, [url.rpartition("/")[2], postgres.user])
    assert history.head() == head


def test_a_connection_lost_in_a_transaction_may_be_retried(open_database, new_database_url):
    database = open_database(new_database_url("postgresql"))
    lost = refused(lambda: execute(database, "SELECT pg_terminate_backend(pg_backend_pid())"))
    assert lost[:2] == ("store-unreachable", Status.UNREACHABLE)
    assert push(database.history("default"), {}).number == 1


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text(CANARY * 100)
    assert opening(f"sqlite:///{tmp_path}/notes")[:2] == ("store-damaged", Status.INVALID)
    assert [path.read_text() for path in tmp_path.iterdir()] == [CANARY * 100]


def test_a_truncated_file(tmp_path):
    url = f"sqlite:///{tmp_path}/store.db"
    with closing(Database(url)) as database:
        push(database.history("default"), {"a": b"1"})
    os.truncate(tmp_path / "store.db", 10_000)
    assert opening(url)[:2] == ("store-damaged", Status.INVALID)


def test_a_damaged_document_is_not_given_out(database, history):
    push(history, {"a": b"1"})
    execute(database, "UPDATE ctx_blobs SET content = :content", content=CANARY.encode())
    assert refused(lambda: files(history, 1))[:2] == ("store-damaged", Status.INVALID)


@pytest.mark.parametrize("damage", ["ctx_revisions SET time = 'noon'", "ctx_revisions SET author = x'00'"])
def test_a_value_of_the_wrong_type(open_database, new_database_url, damage):
    database = open_database(new_database_url("sqlite"))
    push(database.history("default"), {})
    execute(database, f"UPDATE {damage}")
    assert refused(database.history("default").head)[:2] == ("store-damaged", Status.INVALID)


def test_a_dropped_table(database, history):
    execute(database, "DROP TABLE ctx_tags")
    assert refused(lambda: history.tag(CANARY))[:2] == ("store-damaged", Status.INVALID)


def test_a_full_disk_leaves_the_head(open_database, new_database_url):
    database = open_database(new_database_url("sqlite"))
    history = database.history("default")
    head = push(history, {"a": b"1"})
    execute(database, "PRAGMA max_page_count = 1")

    assert refused(lambda: push(history, {CANARY: os.urandom(100_000)}))[:2] == ("store-full", Status.INVALID)
    assert history.head() == head


def test_a_folder_that_may_not_be_written(tmp_path, monkeypatch):
    def deny(*_):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(os, "open", deny)
    assert opening(f"sqlite:///{tmp_path}/store.db")[:2] == ("store-denied", Status.DENIED)


def test_a_sqlite_store_is_private_and_its_path_is_literal(tmp_path, open_database):
    path = tmp_path / "100%25 a?b#c.db"
    push(open_database(f"sqlite:///{path}").history("default"), {})

    modes = {file.name.removeprefix(path.name): file.stat().st_mode & 0o777 for file in tmp_path.iterdir()}
    assert modes == {"": 0o600, "-wal": 0o600, "-shm": 0o600}
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("SELECT name FROM ctx_projects").fetchall() == [("default",)]
