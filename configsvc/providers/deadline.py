"""One time limit for all the work of a read. It holds even when that work cannot be interrupted."""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

Item = TypeVar("Item", bound=Hashable)
Result = TypeVar("Result")

WORKERS = 8
_MAX_SECONDS = 86_400.0  # Sockets and locks overflow on an endless timeout.


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._end = time.monotonic() + min(seconds, _MAX_SECONDS)

    def remaining(self) -> float:
        return max(0.0, self._end - time.monotonic())

    def run_each(self, work: Callable[[Item], Result], items: Iterable[Item]) -> dict[Item, Result]:
        """Run `work` on the items, a few at a time, and return the results that are ready by the deadline.

        No item starts after the deadline. A DNS lookup or the opening of a pipe ignores timeouts, so the threads are
        daemons that can be abandoned. Python would wait for an executor's threads before it exits.
        """
        waiting = deque(items)
        results: dict[Item, Result] = {}
        crashes: list[Exception] = []

        def drain() -> None:
            while self.remaining():
                try:
                    item = waiting.popleft()
                except IndexError:
                    return
                try:
                    results[item] = work(item)
                except Exception as crash:
                    crashes.append(crash)

        threads = [threading.Thread(target=drain, daemon=True) for _ in range(min(WORKERS, len(waiting)))]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join(self.remaining())
        finally:
            waiting.clear()
        if crashes:
            raise crashes[0]
        return results.copy()
