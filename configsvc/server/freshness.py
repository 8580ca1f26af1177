"""Where each project stands, read after the asking began: so a request sees every change made before it arrived."""

import asyncio
from itertools import count
from typing import NamedTuple
from weakref import WeakValueDictionary

from cachetools import LRUCache

from configsvc.db.access import AccessState, has_tokens
from configsvc.db.database import Database
from configsvc.db.project_state import StateReader, StateRow, still_holds
from configsvc.model.problems import Refusal
from configsvc.server.http.replies import unavailable
from configsvc.server.thread_pool import SingleFlight, ThreadPool

POLL_SECONDS = 0.1
_PROJECTS = 256

_Asking = list[tuple[str, asyncio.Future[StateRow | None]]]


class ProjectState(NamedTuple):
    project: str
    pulse: StateRow
    access: AccessState
    generation: int
    """While it stays, a revision's number keeps its meaning. No two projects share one."""


class Freshness:
    def __init__(self, database: Database, threads: ThreadPool, timeout: float, most_watchers: int) -> None:
        self._most_watchers = most_watchers
        self._database = database
        self._threads = threads
        self._timeout = timeout
        self._pulses = StateReader(database.transactions)
        self._pulse_thread = ThreadPool("pulse", 1)
        self._asking: _Asking = []
        self._reader: asyncio.Task[None] | None = None
        self._standings: LRUCache[str, ProjectState] = LRUCache(_PROJECTS)
        self._flights = SingleFlight()
        self._generations = count()
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._waiting: dict[tuple[str, StateRow], set[asyncio.Future[None]]] = {}
        self._poller: asyncio.Task[None] | None = None
        self.is_closing = False

    @property
    def watchers(self) -> int:
        return sum(map(len, self._waiting.values()))

    async def standing(self, project: str) -> ProjectState | None:
        """None for a project that never had a token."""
        pulse = await self.pulse(project)
        if pulse is None:
            return None
        known = self._standings.get(project)
        if known and known.pulse == pulse:
            return known
        return await self._flights.share((project, pulse), lambda: self._advance(project, pulse))

    async def has_tokens(self) -> bool:
        """Whether any project of the store ever had one."""
        return await self._flights.share("tokens", lambda: self._threads.run(has_tokens, self._database.transactions))

    def pulse(self, project: str) -> "asyncio.Future[StateRow | None]":
        """All who ask together share a query. One in flight was sent before this call, so the next one answers."""
        asked = asyncio.get_running_loop().create_future()
        self._asking.append((project, asked))
        self._reader = self._reader or asyncio.create_task(self._read())
        return asked

    async def change(self, standing: ProjectState, seconds: float, gone: "asyncio.Future[None]") -> None:
        """Returns when the project may stand elsewhere, the time is up, the caller is gone or the server stops."""
        if self.watchers >= self._most_watchers:
            message = f"This worker holds its limit of {self._most_watchers} waiting requests."
            raise unavailable("too-many-watchers", message, "Try again, or raise CTX_SERVER_WATCHERS.")
        loop, key = asyncio.get_running_loop(), (standing.project, standing.pulse)
        woken = loop.create_future()
        timer = loop.call_later(seconds, _wake, woken)

        def leave(_: object) -> None:
            _wake(woken)

        gone.add_done_callback(leave)
        self._waiting.setdefault(key, set()).add(woken)
        self._poller = self._poller or asyncio.create_task(self._poll())
        try:
            await woken
        finally:
            timer.cancel()
            gone.remove_done_callback(leave)
            self._waiting[key].remove(woken)
            if not self._waiting[key]:
                del self._waiting[key]

    def release_watchers(self) -> None:
        self.is_closing = True
        for waiting in self._waiting.values():
            _wake(*waiting)

    async def _advance(self, project: str, pulse: StateRow) -> ProjectState:
        # In turns, or two heads that both descend from the known one could share its generation.
        turn = self._turns.setdefault(project, asyncio.Lock())
        async with turn:
            known = self._standings.get(project)
            if known and known.access.stamp == pulse.stamp:
                access = known.access
            else:
                access = await self._threads.run(self._database.access(project).state)
            if known and await self._descends(project, known.pulse, pulse):
                generation = known.generation
            else:
                generation = next(self._generations)
            standing = ProjectState(project, pulse._replace(stamp=access.stamp), access, generation)
            self._standings[project] = standing
            return standing

    async def _descends(self, project: str, earlier: StateRow, later: StateRow) -> bool:
        if later.head <= earlier.head:
            return later._replace(stamp=earlier.stamp) == earlier
        return await self._threads.run(still_holds, self._database.transactions, project, earlier)

    async def _read(self) -> None:
        try:
            while self._asking:
                asking, self._asking = self._asking, []
                try:
                    projects = {project for project, _ in asking}
                    found = self._pulses.at_once(projects)
                    found = await self._read_slowly(projects, asking) if found is None else found
                except Exception as failure:
                    _fail(asking, failure)
                    continue
                for project, asked in asking:
                    if not asked.done():
                        asked.set_result(found.get(project))
        finally:
            self._reader = None

    async def _read_slowly(self, projects: set[str], asking: _Asking) -> dict[str, StateRow]:
        reading = self._pulse_thread.run(self._pulses.read, projects)
        # A database that hangs is not one that refuses: all who ask meanwhile are told in time.
        while not (await asyncio.wait([reading], timeout=self._timeout))[0]:
            late = unavailable("store-unreachable", f"The database gave no answer in {self._timeout:g} s.")
            _fail([*asking, *self._asking], late)
            self._asking = []
        return reading.result()

    async def _poll(self) -> None:
        try:
            while self._waiting:
                await asyncio.sleep(POLL_SECONDS)
                keys = list(self._waiting)
                pulses = await asyncio.gather(*(self.pulse(project) for project, _ in keys), return_exceptions=True)
                for key, pulse in zip(keys, pulses, strict=True):
                    if pulse != key[1]:
                        _wake(*self._waiting.get(key, ()))
        finally:
            self._poller = None


def _wake(*waiting: "asyncio.Future[None]") -> None:
    for woken in waiting:
        if not woken.done():
            woken.set_result(None)


def _fail(asking: _Asking, failure: BaseException) -> None:
    for _, asked in asking:
        if not asked.done():
            asked.set_exception(Refusal(*failure.problems) if isinstance(failure, Refusal) else failure)
