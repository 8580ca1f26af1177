"""Blocking work, off the event loop, done once for all who want it at the same time."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, MutableMapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from cachetools import Cache

from configsvc.model.problems import Refusal

Result = TypeVar("Result")


class ThreadPool:
    """Each kind of work has its own, so that a slow one holds up no other."""

    def __init__(self, name: str, count: int) -> None:
        self._pool = ThreadPoolExecutor(count, name)

    def run(self, work: Callable[..., Result], *arguments: Any) -> "asyncio.Future[Result]":
        return asyncio.get_running_loop().run_in_executor(self._pool, work, *arguments)


class SingleFlight:
    def __init__(self) -> None:
        self._flying: dict[Hashable, asyncio.Future[Any]] = {}

    async def share(self, key: Hashable, start: Callable[[], Awaitable[Result]]) -> Result:
        if key not in self._flying:
            self._flying[key] = asyncio.ensure_future(start())
            self._flying[key].add_done_callback(lambda _: self._land(key))
        result: Result = await outcome(self._flying[key])
        return result

    async def share_fresh(
        self, key: Hashable, start: Callable[[], Awaitable[Result]], until: Callable[[Result], float]
    ) -> Result:
        """A slow flight may bring what had expired before this caller asked. The next one cannot."""
        asked = time.monotonic()
        result = await self.share(key, start)
        return result if asked <= until(result) else await self.share(key, start)

    def _land(self, key: Hashable) -> None:
        flight = self._flying.pop(key)
        if not flight.cancelled():
            flight.exception()  # Or asyncio would log it, if all its callers have hung up.


async def outcome(shared: "asyncio.Future[Result]") -> Result:
    """A caller who hangs up does not cancel the work of the others."""
    try:
        return await asyncio.shield(shared)
    except Refusal as refusal:
        problems = refusal.problems
    raise Refusal(*problems)  # A shared exception would gain a traceback for each caller.


def keep(cache: Cache[Hashable, Result], key: Hashable, item: Result) -> None:
    """What is larger than the whole cache is not kept."""
    if cache.getsizeof(item) <= cache.maxsize:
        cache[key] = item


def forget_at(until: float, cache: MutableMapping[Hashable, Any], key: Hashable) -> None:
    """So that the present entry's secret leaves memory even if nobody asks again. `until` is on the monotonic clock."""
    entry = cache.get(key)

    def forget() -> None:
        if cache.get(key) is entry:
            cache.pop(key, None)

    asyncio.get_running_loop().call_later(until - time.monotonic(), forget)
