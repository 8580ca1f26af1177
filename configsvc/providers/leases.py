"""Renew leased credentials and the Vault token while a job or a server runs.

Each lease is renewed at once, because its real lifetime is unknown until then, and again whenever a third of that
lifetime has passed. A failure is reported once for each cause, and never ends the job.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from configsvc.model.problems import Problem

Warn = Callable[[Problem], None]

GONE = "vault-lease-gone"
"""The code of the only failure after which renewal is not retried."""

_MIN_INTERVAL_SECONDS = 0.25
_MAX_INTERVAL_SECONDS = 3600.0
_FIRST_RETRY_SECONDS = 1.0
_NOTICE_SECONDS = 600
"""A lease that expires later than this gets no warning yet."""
_MAX_PENDING = 100
"""The number of leases to remember that were read before any `renewing` block was open."""


class Renewal(NamedTuple):
    seconds: float
    """How long the credentials last from now."""
    limit: str = ""
    """The reason why they cannot be extended further, if any, such as "the role's maximum TTL"."""


Renew = Callable[[], Renewal | Problem]


class _Block(NamedTuple):
    thread: int
    warn: Warn
    closed: threading.Event


class LeaseRenewer:
    """Renews leases in background threads. It is thread-safe.

    A lease belongs to the innermost `renewing` block of the thread that read it, or else to the outermost open block.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: list[_Block] = []
        self._pending: deque[tuple[str, Renew]] = deque(maxlen=_MAX_PENDING)

    @contextmanager
    def renewing(self, warn: Warn) -> Iterator[None]:
        """Renew the leases that are added, until the block ends."""
        block = _Block(threading.get_ident(), warn, threading.Event())
        with self._lock:
            self._open.append(block)
            pending = [self._pending.popleft() for _ in range(len(self._pending))]
        try:
            for lease in pending:
                self.add(*lease)
            yield
        finally:
            block.closed.set()
            with self._lock:
                self._open.remove(block)

    def add(self, path: str, renew: Renew) -> None:
        with self._lock:
            if not self._open:
                self._pending.append((path, renew))
                return
            own = (block for block in reversed(self._open) if block.thread == threading.get_ident())
            _, warn, closed = next(own, self._open[0])
        threading.Thread(target=_renew_until_closed, args=(path, renew, warn, closed), daemon=True).start()


def _renew_until_closed(path: str, renew: Renew, warn: Warn, closed: threading.Event) -> None:
    pause, end, failures = _MIN_INTERVAL_SECONDS, math.inf, 0
    reported: set[str] = set()

    def report(code: str, message: str, hint: str) -> None:
        if code not in reported and not closed.is_set():
            reported.add(code)
            warn(Problem(code, f"The credentials from {path} {message}", hint, warning=True))

    while not closed.wait(pause):
        start = time.monotonic()
        outcome = renew()
        if isinstance(outcome, Problem):
            report("lease-not-renewed", f"were not renewed, and may expire. {outcome.message}", outcome.hint)
            if outcome.code == GONE:
                return
            failures += 1
            pause = min(_FIRST_RETRY_SECONDS * 2 ** min(failures - 1, 6), max(end - start, 0) / 3 or math.inf)
        else:
            failures, end, pause = 0, start + outcome.seconds, outcome.seconds / 3
            if outcome.limit and outcome.seconds <= _NOTICE_SECONDS:
                message = f"expire in {outcome.seconds:.0f} s, because of {outcome.limit}."
                report("lease-ending", message, "If the job needs them for longer, have Vault's operator raise that.")
        pause = max(_MIN_INTERVAL_SECONDS, min(pause, _MAX_INTERVAL_SECONDS))
