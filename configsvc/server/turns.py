"""Share Python's global lock between a thread that is always busy and the requests that are arriving.

granian takes the lock once for each request, and gets it from a busy thread once in each switch interval. Without
pauses, requests would pile up where they can be neither answered from the cache nor refused.
"""

import sys
import time

SWITCH_SECONDS = 0.001
"""The usual switch interval. The event loop may wait this long after each system call, and Python's default is 5 ms."""
_TURN_SECONDS = 0.05
_PAUSE_SECONDS = 0.001


class Turns:
    def __init__(self) -> None:
        self.arrivals = 0
        """The number of requests that the worker has received."""
        self._began, self._earlier_arrivals = 0.0, 0

    def begin(self, is_overloaded: bool = False) -> None:
        """Begin a turn of work. In an overload it is not interrupted, since switching between threads is costly."""
        self._began, self._earlier_arrivals = time.monotonic(), self.arrivals
        sys.setswitchinterval(_TURN_SECONDS if is_overloaded else SWITCH_SECONDS)

    def is_over(self) -> bool:
        return time.monotonic() > self._began + _TURN_SECONDS

    def end(self) -> None:
        sys.setswitchinterval(SWITCH_SECONDS)

    def let_requests_in(self) -> None:
        """End the turn, and pause until requests stop arriving much faster than their average since it began."""
        self.end()
        end, slow_pauses = time.monotonic() + 2 * _TURN_SECONDS, 0
        while slow_pauses < 2 and (start := time.monotonic()) < end:
            before = self.arrivals
            time.sleep(_PAUSE_SECONDS)
            now = time.monotonic()
            average = (self.arrivals - self._earlier_arrivals) / (now - self._began)
            slow_pauses = slow_pauses + 1 if (self.arrivals - before) / (now - start) <= 1.5 * average else 0
