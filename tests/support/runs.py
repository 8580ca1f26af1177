"""Reports of runs, a long history of them, and a project whose clock a test moves."""

import random
from datetime import UTC, datetime, timedelta

from configsvc.db.queries import batches
from configsvc.db.run_rows import series_of
from configsvc.db.tables import runs as table
from configsvc.model.access import OWNER, Caller, Grant
from configsvc.model.runs import RunQuery, RunReport
from configsvc.store.local.project import Project

NOON = datetime(2026, 1, 2, 12, tzinfo=UTC)


def run_id(number):
    return f"{number:016x}"


def report(number, status=None, **fields):
    """Return a report of the job load in Production."""
    return RunReport("Production", "load", None, None, (), 1, run_id(number), status=status)._replace(**fields)


def numbers(runs):
    return [int(run.id, 16) for run in runs]


class Timeline:
    def __init__(self, database):
        self.database = database
        self.now = NOON
        self.project = self.opened()
        self.runs = self.project.runs

    def opened(self, *roles, name="cron", **scope):
        caller = Caller(name, Grant(roles, **scope)) if roles else OWNER
        return Project(self.database, "default", caller, lambda: self.now)

    def wait(self, **time):
        self.now += timedelta(**time)

    def record(self, *reports):
        """Record each report a second after the one before."""
        for each in reports:
            self.wait(seconds=1)
            self.runs.record([each], "etl")

    def listed(self, **query):
        return numbers(self.runs.list(RunQuery(**query)))


def load_runs(database, count, end, details=None):
    """Fill a store with 80 days of runs before `end`, without reporting each. One in twenty fails.

    They are of the jobs job1 to job399 and the customers customer1 to customer29, mostly in Production. job1 has half
    of them, and its runs have the instance `eu` and the parent 1.
    """
    chance, step, last = random.Random(1), 80 * 86_400_000_000 // count, int(end.timestamp()) * 1_000_000

    def row(number):
        job = f"job{chance.randrange(2, 400)}" if number % 2 else "job1"
        environment = "Production" if chance.random() < 0.9 else "Test"
        customer = f"customer{chance.randrange(1, 30)}" if chance.random() < 0.5 else None
        failed, instance = int(chance.random() < 0.05), "eu" if job == "job1" else None
        run = RunReport(environment, job, instance, customer, (), 1, parent=instance and run_id(1), status=failed)
        fields = run._asdict() | {
            "project": "default",
            "id": run_id(chance.getrandbits(64)),
            "started": last - (count - number) * step,
            "folded_environment": environment.casefold(),
            "groups": "[]",
            "series": series_of(run),
            "outcome": "failed" if failed else "succeeded",
            "is_failure": failed,
            "milliseconds": 60_000,
            "host": "etl1",
            "actor": "cron",
            "problems": "[]",
            "is_kept": 0,
            "details": details,
        }
        return tuple(map(fields.get, names))

    names, transactions = table.c.keys(), database.transactions
    for rows in batches(map(row, range(count)), 50_000):
        with transactions.writing() as connection:
            transactions.backend.load_rows(connection, table, rows)
    with transactions.writing() as connection:
        transactions.backend.finish_loading(connection, [table])
