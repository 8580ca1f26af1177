"""Track each project's current head and access state, and wake the requests that wait for a change.

The state is always read after a request arrives, so the request sees every change made before it.
"""

import asyncio
from itertools import count
from typing import NamedTuple
from weakref import WeakValueDictionary

from cachetools import LRUCache

from configsvc.db.access import AccessState, has_tokens
from configsvc.db.database import Database
from configsvc.db.project_state import StateReader, StateRow, is_in_history
from configsvc.model.problems import Refusal
from configsvc.server.http.replies import unavailable
from configsvc.server.thread_pool import SingleFlight, ThreadPool

POLL_SECONDS = 0.1
_MAX_PROJECTS = 256

_Pending = list[tuple[str, asyncio.Future[StateRow | None]]]


class ProjectState(NamedTuple):
    project: str
    row: StateRow
    access: AccessState
    generation: int
    """While this stays the same, a revision number means the same content. No two projects share a generation."""


class StateTracker:
    def __init__(self, database: Database, threads: ThreadPool, timeout: float, max_watchers: int) -> None:
        self._max_watchers = max_watchers
        self._database = database
        self._threads = threads
        self._timeout = timeout
        self._row_reader = StateReader(database.transactions)
        self._row_thread = ThreadPool("state", 1)
        self._pending: _Pending = []
        self._reader: asyncio.Task[None] | None = None
        self._states: LRUCache[str, ProjectState] = LRUCache(_MAX_PROJECTS)
        self._flights = SingleFlight()
        self._generations = count()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._waiting: dict[tuple[str, StateRow], set[asyncio.Future[None]]] = {}
        self._poller: asyncio.Task[None] | None = None
        self.is_closing = False

    @property
    def watchers(self) -> int:
        return sum(map(len, self._waiting.values()))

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

    async def wait_for_change(self, state: ProjectState, seconds: float, disconnected: "asyncio.Future[None]") -> None:
        """Wait until the project may have changed, the time is up, the client disconnects or the server stops."""
        if self.watchers >= self._max_watchers:
            message = f"This worker has reached its limit of {self._max_watchers} waiting requests."
            raise unavailable("too-many-watchers", message, "Try again, or raise CTX_SERVER_WATCHERS.")
        loop, key = asyncio.get_running_loop(), (state.project, state.row)
        woken = loop.create_future()
        timer = loop.call_later(seconds, _wake, woken)

        def leave(_: object) -> None:
            _wake(woken)

        disconnected.add_done_callback(leave)
        self._waiting.setdefault(key, set()).add(woken)
        self._poller = self._poller or asyncio.create_task(self._poll())
        try:
            await woken
        finally:
            timer.cancel()
            disconnected.remove_done_callback(leave)
            self._waiting[key].remove(woken)
            if not self._waiting[key]:
                del self._waiting[key]

    def release_watchers(self) -> None:
        self.is_closing = True
        for waiting in self._waiting.values():
            _wake(*waiting)

    async def _advance(self, project: str, row: StateRow) -> ProjectState:
        """Update the cached state, and start a new generation if the history was replaced, as by a restore."""
        # One at a time, or two different heads that both descend from the known one could share its generation.
        lock = self._locks.setdefault(project, asyncio.Lock())
        async with lock:
            known = self._states.get(project)
            if known and known.access.stamp == row.stamp:
                access = known.access
            else:
                access = await self._threads.run(self._database.access(project).state)
            if known and await self._descends(project, known.row, row):
                generation = known.generation
            else:
                generation = next(self._generations)
            state = ProjectState(project, row._replace(stamp=access.stamp), access, generation)
            self._states[project] = state
            return state

    async def _descends(self, project: str, earlier: StateRow, later: StateRow) -> bool:
        if later.head <= earlier.head:
            return later._replace(stamp=earlier.stamp) == earlier
        return await self._threads.run(is_in_history, self._database.transactions, project, earlier)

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

    async def _poll(self) -> None:
        try:
            while self._waiting:
                await asyncio.sleep(POLL_SECONDS)
                keys = list(self._waiting)
                rows = await asyncio.gather(*(self.read_row(project) for project, _ in keys), return_exceptions=True)
                for key, row in zip(keys, rows, strict=True):
                    if row != key[1]:
                        _wake(*self._waiting.get(key, ()))
        finally:
            self._poller = None


def _wake(*waiting: "asyncio.Future[None]") -> None:
    for woken in waiting:
        if not woken.done():
            woken.set_result(None)


def _fail(pending: _Pending, failure: BaseException) -> None:
    for _, future in pending:
        if not future.done():
            future.set_exception(Refusal(*failure.problems) if isinstance(failure, Refusal) else failure)
