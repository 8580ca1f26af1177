"""A store behind a real PgBouncer in transaction mode."""

from contextlib import closing

import psycopg
import pytest

from configsvc.db.project_state import StateReader
from configsvc.model.problems import Refusal, Status
from tests.support.pgbouncer import pooled_session_state, running_pgbouncer


@pytest.fixture(scope="module")
def pooled(postgres):
    with running_pgbouncer(postgres, ignore_startup_parameters="options") as through:
        yield through


@pytest.fixture
def direct(new_database_url):
    return new_database_url("postgresql")


def refusal(action):
    with pytest.raises(Refusal) as caught:
        action()
    return caught.value.problems[0]


def test_commands_work_and_leave_nothing_in_the_session(example, direct, pooled):
    env = {"CTX_DATABASE_URL": pooled(direct)}
    example.ok("push", "-m", "Start", env=env)
    example.ok("token", "create", "ops", "--role=admin", env=env)
    example.ok("backup", "copy.db", env=env)

    assert "Start" in example.ok("log", env=env).out
    with psycopg.connect(pooled(direct)) as other:
        assert pooled_session_state(other) == []


@pytest.mark.parametrize("reader", ["head", "pulse"])
def test_lock_timeout_holds_in_a_session_that_another_client_has_reset(open_database, direct, pooled, reader):
    database = open_database(pooled(direct), timeout=1)
    with closing(StateReader(database.transactions)) as pulses, psycopg.connect(direct) as locker:
        read = database.history("default").head if reader == "head" else lambda: pulses.read(["default"])
        read()
        with psycopg.connect(pooled(direct), autocommit=True) as other:
            other.execute("RESET ALL")
        locker.execute("LOCK TABLE ctx_projects")
        assert refusal(read).status is Status.UNREACHABLE
        locker.rollback()
        read()


def test_pool_without_a_free_session_is_not_waited_for_past_the_timeout(open_database, direct, pooled):
    used, new = (open_database(pooled(direct), timeout=1).history("default") for _ in range(2))
    used.head()
    with psycopg.connect(pooled(direct)) as other:
        other.execute("SELECT 1")
        assert ["in time" in refusal(history.head).message for history in (used, new)] == [True, True]
    assert used.head() == new.head()


def test_search_path_is_kept_where_the_pooler_drops_startup_options(example, direct, pooled):
    with psycopg.connect(direct, autocommit=True) as admin:
        admin.execute('CREATE SCHEMA "Our store"')
        url = pooled(direct) + '?options=-c%20search_path%3D"Our\\%20store",public'
        example.ok("push", "-m", "Start", env={"CTX_DATABASE_URL": url})
        schemas = admin.execute("SELECT DISTINCT schemaname FROM pg_tables WHERE tablename LIKE 'ctx%'").fetchall()
    assert schemas == [("Our store",)]


def test_poolers_own_refusals_are_named(open_database, postgres, direct):
    with running_pgbouncer(postgres, pool_mode="statement") as through:
        urls = [through(direct), through(direct) + "?options=-cwork_mem%3D8MB", through(direct).replace("admin", "x")]
        problems = [refusal(open_database(url).history("default").head) for url in urls]
    assert [problem.code for problem in problems] == ["store-url", "store-url", "store-login"]
    assert "pool_mode" in problems[0].message
    assert "options" in problems[1].message
