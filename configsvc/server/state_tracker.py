"""Track each project's current head and access state.

The state is always read after a request arrives, so the request sees every change made before it.
"""

import asyncio
from typing import NamedTuple

from cachetools import LRUCache

from configsvc.db.access import AccessState, has_tokens
from configsvc.db.database import Database
from configsvc.db.project_state import StateReader, StateRow
from configsvc.model.problems import Refusal
from configsvc.server.http.replies import unavailable
from configsvc.server.thread_pool import SingleFlight, ThreadPool

_MAX_PROJECTS = 256

_Pending = list[tuple[str, asyncio.Future[StateRow | None]]]


class ProjectState(NamedTuple):
    project: str
    row: StateRow
    access: AccessState


class StateTracker:
    def __init__(self, database: Database, threads: ThreadPool, timeout: float) -> None:
        self._database = database
        self._threads = threads
        self._timeout = timeout
        self._row_reader = StateReader(database.transactions)
        self._row_thread = ThreadPool("state", 1)
        self._pending: _Pending = []
        self._reader: asyncio.Task[None] | None = None
        self._states: LRUCache[str, ProjectState] = LRUCache(_MAX_PROJECTS)
        self._flights = SingleFlight()

    async def current(self, project: str) -> ProjectState | None:
        """Return the project's current state, or None if the project never had a token."""
        row = await self.read_row(project)
        if row is None:
            return None
        known = self._states.get(project)
        if known and known.row == row:
            return known
        return await self._flights.share((project, row), lambda: self._advance(project, row))

    async def has_tokens(self) -> bool:
        """Return whether any project in the store ever had a token."""
        return await self._flights.share("tokens", lambda: self._threads.run(has_tokens, self._database.transactions))

    def read_row(self, project: str) -> "asyncio.Future[StateRow | None]":
        """Read the project's state row.

        Concurrent callers share a query, but never one that was sent before the call.
        """
        future = asyncio.get_running_loop().create_future()
        self._pending.append((project, future))
        self._reader = self._reader or asyncio.create_task(self._read())
        return future

    async def _advance(self, project: str, row: StateRow) -> ProjectState:
        known = self._states.get(project)
        if known and known.access.stamp == row.stamp:
            access = known.access
        else:
            access = await self._threads.run(self._database.access(project).state)
        state = self._states[project] = ProjectState(project, row._replace(stamp=access.stamp), access)
        return state

    async def _read(self) -> None:
        try:
            while self._pending:
                pending, self._pending = self._pending, []
                try:
                    projects = {project for project, _ in pending}
                    found = self._row_reader.read_nowait(projects)
                    found = await self._read_in_thread(projects, pending) if found is None else found
                except Exception as failure:
                    _fail(pending, failure)
                    continue
                for project, future in pending:
                    if not future.done():
                        future.set_result(found.get(project))
        finally:
            self._reader = None

    async def _read_in_thread(self, projects: set[str], pending: _Pending) -> dict[str, StateRow]:
        reading = self._row_thread.run(self._row_reader.read, projects)
        # A database may hang instead of refusing, so every waiting request gets an error after the timeout.
        while not (await asyncio.wait([reading], timeout=self._timeout))[0]:
            late = unavailable("store-unreachable", f"The database did not answer within {self._timeout:g} s.")
            _fail([*pending, *self._pending], late)
            self._pending = []
        return reading.result()


def _fail(pending: _Pending, failure: BaseException) -> None:
    for _, future in pending:
        if not future.done():
            future.set_exception(Refusal(*failure.problems) if isinstance(failure, Refusal) else failure)
