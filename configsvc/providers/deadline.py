"""One time limit for all the work of a read, which holds even when that work cannot be interrupted."""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

Item = TypeVar("Item", bound=Hashable)
Result = TypeVar("Result")

WORKERS = 8
_LONGEST = 86_400.0  # Sockets and locks overflow on an endless timeout.


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._end = time.monotonic() + min(seconds, _LONGEST)

    def remaining(self) -> float:
        return max(0.0, self._end - time.monotonic())

    def run_each(self, work: Callable[[Item], Result], items: Iterable[Item]) -> dict[Item, Result]:
        """The results of the items that finish in time, a few at once. None starts after the deadline.

        A name lookup or the opening of a pipe obeys no timeout. So the threads are daemons that can be left
        behind, whereas Python would wait for an executor's before it exits.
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
