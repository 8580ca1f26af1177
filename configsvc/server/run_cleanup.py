"""Mark lost runs and delete old ones in the background, so that no report waits for that."""

import asyncio
import time
from collections.abc import Callable

from configsvc.db.database import Database
from configsvc.db.runs import projects_with_runs
from configsvc.model.problems import Refusal
from configsvc.server.thread_pool import ThreadPool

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
        self._thread = ThreadPool("runs", 1)

    async def run(self) -> None:
        """Do a few batches for each project. Any number of servers may do this at once.

        The thread gets one batch at a time, because a worker cannot exit until its threads are done.
        """
        marks_lost = self._monotonic() - self._available_since >= _GRACE_SECONDS
        try:
            for project in await self._thread.run(projects_with_runs, self._database.transactions):
                for _ in range(_BATCHES):
                    if not await self._thread.run(self._clean_batch, project, marks_lost):
                        break
                    await asyncio.sleep(_PAUSE_SECONDS)
        except Refusal:
            self._available_since = self._monotonic()
            raise

    def _clean_batch(self, project: str, marks_lost: bool) -> bool:
        return self._database.runs(project).clean_up(self._database.transactions.now(), marks_lost)
