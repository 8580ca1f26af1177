"""Reports of runs, and a project whose clock a test moves."""

from datetime import UTC, datetime, timedelta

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
