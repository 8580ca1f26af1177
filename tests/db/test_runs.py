"""No query of runs does more work in a larger store. The work is counted, and never timed."""

from contextlib import closing
from datetime import timedelta

import pytest
from sqlalchemy import event

from configsvc.db.database import Database
from configsvc.model.runs import RunQuery
from tests.support.databases import KINDS
from tests.support.runs import NOON, Timeline, load_runs, report, run_id

RUNS = 20_000
RARE = {"job": "rare", "customer": "seldom"}


@pytest.fixture(scope="module", params=KINDS)
def store(request, tmp_path_factory):
    """Return a store with many runs, among which some rare ones are the oldest."""
    url = f"sqlite:///{tmp_path_factory.mktemp('runs')}/store.db"
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres").create_database()
    with closing(Database(url)) as database:
        store = Timeline(database)
        store.record(report(2, 0, **RARE), report(3, 0, environment="Quiet"), report(4, 1, job="job1", instance="us"))
        store.wait(days=81)
        load_runs(database, RUNS, store.now)
        store.record(report(5, 1, **RARE))
        yield store


def listing(scope=None, **query):
    return lambda store: store.opened("viewer", **scope or {}).runs.list(RunQuery(limit=10, **query))


USES = {
    "all": listing(),
    "failed": listing(failed=True),
    "since": listing(since=NOON),
    "until": listing(until=NOON + timedelta(days=5)),
    "failed-since": listing(failed=True, since=NOON),
    "quiet-environment": listing(environment="Quiet"),
    "busy-job": listing(job="job1"),
    "rare-job": listing(job="rare"),
    "busy-job-failed": listing(job="job1", failed=True, environment="Production"),
    "busy-instance": listing(job="job1", instance="eu"),
    "rare-instance": listing(job="job1", instance="us"),
    "rare-customer": listing(customer="seldom"),
    "busy-job-rare-customer": listing(job="job1", customer="seldom"),
    "rare-job-busy-customer": listing(job="rare", customer="customer1"),
    "children": listing(parent=run_id(1)),
    "no-children": listing(parent=run_id(2), job="job1"),
    "scope-of-environment": listing({"environments": ("Quiet",)}),
    "scope-of-jobs": listing({"environments": ("Production",), "jobs": ("rare", "job7")}),
    "scope-of-customers": listing({"customers": ("seldom", "nobody")}, failed=True),
    "get": lambda store: store.opened("viewer", jobs=("rare",)).runs.get(run_id(5)),
    "last-success": lambda store: store.runs.last_success(run_id(5)),
    "no-last-success": lambda store: store.runs.last_success(run_id(4)),
    "record": lambda store: store.record(report(6, job="job1", instance="eu"), report(6, 0, job="job1", instance="eu")),
}


def sqlite_rows(store, use):
    """Estimate the rows that were read. Each takes at least three of SQLite's instructions."""
    with store.database.transactions.reading() as connection:
        driver, counted = connection.connection.driver_connection, []
    driver.set_progress_handler(lambda: counted.append(1), 3)
    use(store)
    driver.set_progress_handler(None, 1)
    return len(counted)


def postgresql_rows(store, use):
    """Count the rows that the plans of the queries read."""
    engine, queries = store.database.transactions.backend.engine, []

    def note(_connection, _cursor, statement, parameters, *_):
        if statement.startswith("SELECT") and "ctx_runs" in statement:
            queries.append((statement, parameters))

    def read(node):
        own = node["Actual Rows"] + node.get("Rows Removed by Filter", 0)
        return 1 + own * node["Actual Loops"] + sum(map(read, node.get("Plans", ())))

    event.listen(engine, "before_cursor_execute", note)
    use(store)
    event.remove(engine, "before_cursor_execute", note)
    with engine.connect() as connection:
        explained = (connection.exec_driver_sql(f"EXPLAIN (ANALYZE, FORMAT JSON) {sql}", at) for sql, at in queries)
        return sum(read(result.scalar()[0]["Plan"]) for result in explained)


@pytest.mark.parametrize("name", USES)
def test_a_query_reads_few_of_the_runs(store, name):
    is_sqlite = store.database.transactions.backend.engine.name == "sqlite"

    assert 0 < (sqlite_rows if is_sqlite else postgresql_rows)(store, USES[name]) < RUNS / 40
