"""Mark lost runs and delete old ones in the background, so that no report waits for that."""

import time
from collections.abc import Callable

from configsvc.db.database import Database
from configsvc.db.runs import projects_with_runs
from configsvc.model.problems import Refusal

INTERVAL_SECONDS = 10
_GRACE_SECONDS = 90
"""Runners could not report while the server or its store was down. Their heartbeats are at most a minute apart."""
_BATCHES = 10
_PAUSE_SECONDS = 0.15
"""This is longer than a writer sleeps between its attempts to get SQLite's lock."""


class RunCleanup:
    def __init__(self, database: Database, monotonic: Callable[[], float] = time.monotonic) -> None:
        self._database = database
        self._monotonic = monotonic
        self._available_since = monotonic()

    def run(self) -> None:
        """Do a few batches for each project. Any number of servers may do this at once."""
        transactions = self._database.transactions
        marks_lost = self._monotonic() - self._available_since >= _GRACE_SECONDS
        try:
            for project in projects_with_runs(transactions):
                for _ in range(_BATCHES):
                    if not self._database.runs(project).clean_up(transactions.now(), marks_lost):
                        break
                    time.sleep(_PAUSE_SECONDS)
        except Refusal:
            self._available_since = self._monotonic()
            raise
