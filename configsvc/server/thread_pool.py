"""Run blocking work off the event loop, share it between concurrent callers, and manage the cached results."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from cachetools import Cache

from configsvc.model.problems import Refusal


class _Expiring(Protocol):
    @property
    def until(self) -> float:
        """Return when it expires, on the monotonic clock."""


Result = TypeVar("Result")
_Fresh = TypeVar("_Fresh", bound=_Expiring)


class ThreadPool:
    """A pool of threads for one kind of work, so that slow work of one kind does not delay the others."""

    def __init__(self, name: str, count: int) -> None:
        self._pool = ThreadPoolExecutor(count, name)

    def run(self, work: Callable[..., Result], *arguments: Any) -> "asyncio.Future[Result]":
        return asyncio.get_running_loop().run_in_executor(self._pool, work, *arguments)


class SingleFlight:
    """Runs work once for all the callers that ask for the same key at the same time."""

    def __init__(self) -> None:
        self._in_flight: dict[Hashable, asyncio.Future[Any]] = {}

    async def share(self, key: Hashable, start: Callable[[], Awaitable[Result]]) -> Result:
        # Awaiting work that has ended does not yield, so a caller who retries on it would block the event loop.
        if (flight := self._in_flight.get(key)) is None or flight.done():
            flight = self._in_flight[key] = asyncio.ensure_future(start())
            flight.add_done_callback(lambda ended: self._finish(key, ended))
        result: Result = await _await_shared(flight)
        return result

    async def share_fresh(self, key: Hashable, start: Callable[[], Awaitable[_Fresh]], arrived: float) -> _Fresh:
        """Share work like `share`, but run it again if its result had already expired when the request arrived."""
        while arrived > (result := await self.share(key, start)).until:
            pass  # Work that this caller starts is always fresh for it.
        return result

    def _finish(self, key: Hashable, flight: "asyncio.Future[Any]") -> None:
        if self._in_flight.get(key) is flight:
            del self._in_flight[key]
        if not flight.cancelled():
            flight.exception()  # Otherwise asyncio would log the exception if all the callers had disconnected.


async def _await_shared(shared: "asyncio.Future[Result]") -> Result:
    """Await shared work, so that a caller who disconnects does not cancel it for the others."""
    try:
        return await asyncio.shield(shared)
    except Refusal as refusal:
        problems = refusal.problems
    raise Refusal(*problems)  # A shared exception would gain a traceback for each caller.


def cache_if_fits(cache: Cache[Hashable, Result], key: Hashable, item: Result) -> None:
    """Put an item in the cache, unless it is larger than the whole cache."""
    if cache.getsizeof(item) <= cache.maxsize:
        cache[key] = item
