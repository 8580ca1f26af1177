"""A backup through a server is streamed, and one that fails leaves nothing behind at either end."""

import json
import os
import signal
import socket
import sqlite3
import threading
import tracemalloc
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from configsvc.commands.backup import backup
from configsvc.commands.shared.stores import Stores
from configsvc.db.backup import restore
from configsvc.db.database import Database
from configsvc.model.access import AuditEntry, AuditQuery
from configsvc.model.problems import Refusal, Status
from configsvc.store.local.project import Project
from configsvc.store.wire import BACKUP_STREAM
from tests.db.histories import execute
from tests.support.processes import wait_until
from tests.support.servers import running_server
from tests.support.stand_in import Answer, running_stand_in

FILES = {"schemas/g.yaml": "variables: {a: {default: a}}"}
STREAM = (("Content-Type", BACKUP_STREAM),)
REPORT = b'{"copied": 1, "total": 2}\n'
ROWS, ROW_BYTES = 20_000, 2000
"""Together they are more than the sockets' buffers hold."""


@pytest.fixture
def scratch(tmp_path_factory):
    """The server's temporary folder."""
    return tmp_path_factory.mktemp("scratch")


@pytest.fixture
def project(database_url, scratch):
    with running_server(database_url, {"TMPDIR": str(scratch)}) as server:
        yield server.project().publish(FILES)


@pytest.fixture
def restored(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/restored.db")) as database:
        yield database


@pytest.fixture(scope="module")
def whole(server):
    return server.project().publish(FILES).request("GET", "backup").content


@pytest.fixture
def earlier(tmp_path, whole):
    """An earlier backup, which must be the only file in its folder, and unchanged, when the test ends."""
    file = tmp_path / "earlier"
    file.write_bytes(whole)
    inode = file.stat().st_ino
    yield file
    assert [(each.stat().st_ino, each.read_bytes()) for each in tmp_path.iterdir()] == [(inode, whole)]


def save(environ, file, timeout=30):
    with closing(Stores(environ, None, timeout)) as stores:
        return backup(stores, file)


def refusal_of(environ, file, timeout=30):
    with pytest.raises(Refusal) as caught:
        save(environ, file, timeout)
    return caught.value


def through(stand_in):
    return {"CTX_URL": stand_in.address, "CTX_TOKEN": "token"}


def grow(project):
    now = datetime.now(UTC)
    entries = (AuditEntry(now, f"runner{n}", "fetch", detail={"note": "x" * ROW_BYTES}) for n in range(ROWS))
    project.server.database.audit(project.name).add(entries)


def writers(server):
    """Return the ids of the server's processes that are writing a backup."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if os.getpgid(int(process.name)) == server.pid and b"backup_process" in (process / "cmdline").read_bytes():
                found.append(int(process.name))
        except OSError:
            continue
    return found


def frozen_writer(server):
    """Wait for a backup to start, and stop its process, as a silent database would."""
    wait_until(lambda: writers(server), "a backup is being written")
    [writer] = writers(server)
    os.kill(writer, signal.SIGSTOP)
    return writer


@contextmanager
def asking(project, accept=BACKUP_STREAM):
    """Ask for a backup, and provide the unread reply."""
    address = urlsplit(project.server.url)
    with socket.create_connection((address.hostname, address.port), 30) as connection:
        headers = f"Host: ctx\r\nAuthorization: Bearer {project.token}\r\nAccept: {accept}"
        connection.sendall(f"GET /v1/projects/{project.name}/backup HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        with connection.makefile("rb") as reply:
            yield reply


@contextmanager
def meanwhile(work):
    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        thread.join()


def test_a_large_backup_restores_and_is_never_held_in_memory(project, scratch, tmp_path, restored):
    grow(project)

    tracemalloc.start()
    try:
        heads = save(project.environ, tmp_path / "saved")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert heads == restore(restored, tmp_path / "saved") == {project.name: 1}
    assert peak < ROWS * ROW_BYTES / 4
    query = AuditQuery(action="fetch", limit=ROWS)
    assert Project(restored, project.name).admin.audit(query) == project.direct.admin.audit(query)
    assert not list(scratch.iterdir())


def test_a_plain_client_gets_the_file_and_its_length(project, tmp_path, restored):
    reply = project.request("GET", "backup")
    (tmp_path / "saved").write_bytes(reply.content)

    assert int(reply.headers["Content-Length"]) == len(reply.content)
    assert restore(restored, tmp_path / "saved") == {project.name: 1}


def test_while_a_backup_is_written_its_client_gets_reports_and_others_are_served(project):
    with asking(project) as reply:
        frozen_writer(project.server)

        reports = (json.loads(line) for line in reply if line.startswith(b"{"))
        assert [set(next(reports)) for _ in range(5)] == [{"copied", "total"}] * 5
        assert project.publish({"environments/Test/g.yaml": "a: b"}).request("GET", "environments/Test/context").ok


@pytest.mark.parametrize("accept", [BACKUP_STREAM, "*/*"])
def test_a_client_that_leaves_ends_its_backup(project, scratch, tmp_path, accept):
    with asking(project, accept):
        frozen_writer(project.server)

    wait_until(lambda: not writers(project.server) and not list(scratch.iterdir()), "the backup is given up")
    assert save(project.environ, tmp_path / "saved") == {project.name: 1}


def test_a_client_that_stalls_holds_up_nobody_and_is_given_up(database_url, scratch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "if 'serve' in sys.orig_argv or '--multiprocessing-fork' in sys.orig_argv:\n"
        "    from configsvc.server.api import backups\n"
        "    backups._STALLED_CLIENT_SECONDS = 3\n"
    )
    with running_server(database_url, {"TMPDIR": str(scratch), "PYTHONPATH": str(tmp_path)}) as server:
        project = server.project().publish(FILES)
        grow(project)
        with asking(project) as reply:
            next(line for line in reply if line.startswith(b'{"size"'))

            assert not writers(server)
            assert server.project().publish(FILES).request("GET", "backup").ok
            wait_until(lambda: "slow-request" in server.log.read_text(), "the client is given up")
            assert not list(scratch.iterdir())


def test_a_third_backup_waits_until_one_of_two_slow_downloads_ends(project, scratch):
    grow(project)
    with asking(project) as first, ExitStack() as leaving:
        for reply in (first, leaving.enter_context(asking(project))):
            next(line for line in reply if line.startswith(b'{"size"'))
        with asking(project) as third:
            reports = (json.loads(line) for line in third if line.startswith(b"{"))

            assert [next(reports) for _ in range(5)] == [{"copied": 0, "total": 0}] * 5
            assert (writers(project.server), len(list(scratch.glob("*/backup")))) == ([], 2)
            leaving.close()
            assert any("size" in report for report in reports)


def test_a_writer_that_dies_fails_the_backup(project, scratch, earlier):
    with meanwhile(lambda: os.kill(frozen_writer(project.server), signal.SIGKILL)):
        refusal = refusal_of(project.environ, earlier)

    assert (refusal.problems[0].code, refusal.status) == ("backup-failed", Status.UNREACHABLE)
    assert not list(scratch.iterdir())
    assert not project.direct.admin.audit(AuditQuery(action="backup"))


def test_a_server_that_stops_ends_the_backup_and_cleans_up(project, scratch, earlier):
    with meanwhile(lambda: frozen_writer(project.server) and project.server.stop()):
        refusal = refusal_of(project.environ, earlier)

    assert "the server is stopping" in str(refusal)
    assert (writers(project.server), list(scratch.iterdir())) == ([], [])


def test_a_damaged_store_fails_the_backup(project, earlier):
    execute(project.server.database, "DELETE FROM ctx_documents")

    assert refusal_of(project.environ, earlier).problems[0].code == "store-damaged"
    assert project.request("GET", "backup").status_code == 503
    wait_until(lambda: project.server.log.read_text().count("does not match its digest") == 2, "both are logged")


def announced(content, size):
    return REPORT + b'{"size": %d}\n' % size + content


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        pytest.param(lambda _: (REPORT, STREAM), "cut short", id="ends-before-the-file"),
        pytest.param(lambda file: (announced(file[:-4096], len(file)), STREAM), "cut short", id="ends-in-the-file"),
        pytest.param(lambda file: (file[:-1], [("Content-Length", len(file))]), "cut short", id="under-its-length"),
        pytest.param(lambda file: (file[:-1], ()), "fails its check", id="no-length-and-a-byte-short"),
        pytest.param(lambda _: (b"9\r\nSQLite", [("Transfer-Encoding", "chunked")]), "cut short", id="broken-chunk"),
        pytest.param(lambda _: (b"<html>\n", STREAM), "cannot be read", id="not-a-report"),
        pytest.param(lambda _: (announced(b"", 0), STREAM), "fails its check", id="empty-file"),
        pytest.param(lambda _: (b"<html>", [("Content-Type", "text/html")]), "web page", id="sign-in-page"),
        pytest.param(
            lambda file: (announced(file[:-8192] + bytes(8192), len(file)), STREAM), "fails its check", id="lost-pages"
        ),
    ],
)
def test_a_broken_download_replaces_nothing(whole, earlier, answer, cause):
    with running_stand_in(lambda _: Answer(200, *answer(whole))) as stand_in:
        assert cause in str(refusal_of(through(stand_in), earlier))


@pytest.mark.parametrize("sent", [1, 5000], ids=["in-the-reports", "in-the-file"])
def test_silence_ends_at_the_timeout(whole, earlier, sent):
    over = threading.Event()

    def body():
        yield announced(whole, len(whole))[:sent]
        over.wait()

    with running_stand_in(lambda _: Answer(200, body(), STREAM)) as stand_in:
        refusal = refusal_of(through(stand_in), earlier, timeout=0.5)
        over.set()

    assert "did not answer in time" in str(refusal)
    assert refusal.status is Status.UNREACHABLE


def test_a_download_may_take_longer_than_the_timeout(whole, tmp_path):
    def body():
        for _ in range(30):
            yield REPORT
            threading.Event().wait(0.05)
        yield announced(whole, len(whole))

    with running_stand_in(lambda _: Answer(200, body(), STREAM)) as stand_in:
        save(through(stand_in), tmp_path / "saved", timeout=1)

    assert (tmp_path / "saved").read_bytes() == whole


def test_a_file_that_is_not_a_backup_is_refused_before_the_download(tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE mine (a)")

    with running_stand_in(lambda _: Answer(500)) as stand_in:
        assert refusal_of(through(stand_in), tmp_path / "other.db").problems[0].code == "not-a-backup"
        assert not stand_in.requests
