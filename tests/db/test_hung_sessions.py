"""Sessions of a real PostgreSQL hang, and stay hung until each test has ended."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from configsvc.db.audit import BatchWriter
from configsvc.db.project_state import StateReader
from configsvc.model.access import OWNER, AuditEntry, AuditQuery
from configsvc.model.problems import Status
from tests.db.histories import NOON, execute, push
from tests.db.test_errors import refused
from tests.support.hangs import running_proxy, stopped_backends
from tests.support.pgbouncer import running_pgbouncer
from tests.support.processes import wait_until

UNREACHABLE = ("store-unreachable", Status.UNREACHABLE)
SLOW = "SELECT 7 FROM pg_sleep(2.5)"


@pytest.fixture
def direct(new_database_url):
    return new_database_url("postgresql")


@pytest.fixture
def proxy(postgres, direct):
    with running_proxy(postgres) as running:
        yield running


@pytest.fixture
def database(open_database, proxy, direct):
    push(open_database(direct).history("default"), {"a": b"1"})
    return open_database(proxy.url(direct), timeout=1)


@pytest.fixture(params=["stopped-backends", "dropped-bytes"])
def hang(request, postgres, proxy, direct, database):
    with ExitStack() as stack:

        def stop():
            stack.enter_context(stopped_backends(postgres, direct))

        yield proxy.hang if request.param == "dropped-bytes" else stop


def test_idle_sessions_are_replaced_without_a_failure(database, history, hang):
    with closing(StateReader(database.transactions)) as states:
        states.read(["default"])
        with ExitStack() as stack:
            pooled = [
                stack.enter_context(database.transactions.reading()).connection.driver_connection for _ in range(4)
            ]
        hang()

        assert states.read(["default"]) == {}
    assert [push(history, {}).number for _ in pooled] == [2, 3, 4, 5]
    assert all(connection.closed for connection in pooled)


@pytest.mark.parametrize("kind", ["reading", "snapshot", "writing"])
def test_a_session_that_hangs_within_a_transaction_is_given_up(database, history, hang, kind):
    def work():
        with getattr(database.transactions, kind)() as connection:
            connection.exec_driver_sql("SELECT 1")
            hang()
            connection.exec_driver_sql("SELECT 2")

    code, status, text = refused(work)

    assert ((code, status), "did not answer in time" in text) == (UNREACHABLE, True)
    assert push(history, {}).number == 2


def test_a_read_whose_backend_stops_in_a_statement_is_given_up(postgres, direct, database, history):
    def work():
        with database.transactions.snapshot(is_quick=True) as connection:
            connection.exec_driver_sql("SELECT pg_sleep(60)")

    push(history, {})  # The connection must not stay as patient as it was for this write.
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(refused, work)
        wait_until(lambda: postgres.query("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"), "it sleeps")
        with stopped_backends(postgres, direct):
            assert outcome.result(30)[:2] == UNREACHABLE


def test_a_push_that_hangs_while_it_sends_is_undone_and_releases_its_locks(proxy, history):
    proxy.hang_at(b"INSERT INTO ctx_blobs", delivered=True)

    assert refused(lambda: push(history, {f"f{n}": bytes([n]) * 2**20 for n in range(8)}))[:2] == UNREACHABLE
    assert push(history, {}).number == 2


@pytest.mark.parametrize("kind", ["snapshot", "writing"])
def test_a_slow_statement_is_waited_for(database, kind):
    with getattr(database.transactions, kind)() as connection:
        assert connection.exec_driver_sql(SLOW).scalar() == 7


@pytest.mark.parametrize("sessions", [1, 2], ids=["none-to-spare", "one-to-spare"])
def test_a_slow_statement_is_waited_for_behind_a_pooler(postgres, open_database, direct, sessions):
    with (
        running_pgbouncer(postgres, default_pool_size=sessions) as through,
        open_database(through(direct), timeout=1).transactions.writing() as connection,
    ):
        assert connection.exec_driver_sql(SLOW).scalar() == 7


def test_a_slow_commit_is_waited_for(database, history):
    body = "BEGIN PERFORM pg_sleep(2.5); RETURN NULL; END"
    execute(database, f"CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS '{body}'")
    when = "AFTER INSERT ON ctx_revisions INITIALLY DEFERRED FOR EACH ROW"
    execute(database, f"CREATE CONSTRAINT TRIGGER slow {when} EXECUTE FUNCTION slow()")

    assert push(history, {}).number == 2


def test_a_write_is_given_up_when_new_sessions_hang_too(database, proxy):
    def work():
        with database.transactions.writing() as connection:
            proxy.hang()
            proxy.hang_at(b"", delivered=False)
            connection.exec_driver_sql("SELECT 2")

    assert refused(work)[:2] == UNREACHABLE


@pytest.mark.parametrize("delivered", [True, False], ids=["reply-lost", "request-lost"])
def test_a_commit_without_a_reply_is_reported_as_unknown(proxy, history, delivered):
    history.head()
    proxy.hang_at(b"COMMIT\0", delivered=delivered)

    code, status, text = refused(lambda: push(history, {}))

    assert (code, status, "may or may not" in text) == ("store-no-reply", Status.UNREACHABLE, True)
    assert history.head().number == 1 + delivered


@pytest.mark.parametrize("delivered", [True, False], ids=["reply-lost", "request-lost"])
def test_an_audit_batch_without_a_reply_is_counted_once(proxy, database, delivered):
    writer, entries = BatchWriter(database.transactions), [AuditEntry(NOON, "cron", "fetch")]
    writer.add("default", entries)
    proxy.hang_at(b"COMMIT\0", delivered=delivered)

    writer.add("default", entries)
    assert writer.unconfirmed == 1
    writer.add("default", entries)

    assert [entry.times for entry in database.audit("default").find(AuditQuery(action="fetch"), OWNER.grant)] == [3]
    with database.transactions.reading() as connection:
        assert (writer.unconfirmed, connection.exec_driver_sql("SELECT count(*) FROM ctx_submissions").scalar()) == (
            0,
            1,
        )
