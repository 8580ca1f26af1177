"""Run blocking work off the event loop, share it between concurrent callers, and manage the cached results."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, MutableMapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from cachetools import Cache

from configsvc.model.problems import Refusal

Result = TypeVar("Result")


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
        if key not in self._in_flight:
            self._in_flight[key] = asyncio.ensure_future(start())
            self._in_flight[key].add_done_callback(lambda _: self._finish(key))
        result: Result = await _await_shared(self._in_flight[key])
        return result

    async def share_fresh(
        self, key: Hashable, start: Callable[[], Awaitable[Result]], until: Callable[[Result], float]
    ) -> Result:
        """Share work like `share`, but run it again if its result had already expired when this caller asked."""
        asked = time.monotonic()
        result = await self.share(key, start)
        return result if asked <= until(result) else await self.share(key, start)

    def _finish(self, key: Hashable) -> None:
        flight = self._in_flight.pop(key)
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


def expire_at(until: float, cache: MutableMapping[Any, Any], key: Hashable) -> None:
    """Remove the current entry at `until`, on the monotonic clock, so that a secret does not stay in memory unused."""
    entry = cache.get(key)

    def forget() -> None:
        if cache.get(key) is entry:
            cache.pop(key, None)

    asyncio.get_running_loop().call_later(until - time.monotonic(), forget)
