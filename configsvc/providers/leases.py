"""Keep leased credentials and the Vault token valid while a job or a server runs.

Each is renewed at once, since its true life is unknown until then, and again when a third of that has passed.
Trouble is reported once for each cause, and never ends the job.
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
"""The code of the one failure after which renewing is not tried again."""

_SOONEST_SECONDS = 0.25
_LATEST_SECONDS = 3600.0
_FIRST_RETRY_SECONDS = 1.0
_NOTICE_SECONDS = 600
"""An end that is further off is not worth a warning yet."""
_READ_EARLY = 100


class Renewal(NamedTuple):
    seconds: float
    """How long the credentials last from now."""
    limit: str = ""
    """Why they will never last longer, if so: like "the role's maximum TTL"."""


Renew = Callable[[], Renewal | Problem]


class _Keeping(NamedTuple):
    thread: int
    warn: Warn
    closed: threading.Event


class LeaseRenewer:
    """Safe to share among threads. A lease belongs to its reader's innermost `keeping`, else to the outermost."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: list[_Keeping] = []
        self._early: deque[tuple[str, Renew]] = deque(maxlen=_READ_EARLY)

    @contextmanager
    def keeping(self, warn: Warn) -> Iterator[None]:
        keeping = _Keeping(threading.get_ident(), warn, threading.Event())
        with self._lock:
            self._open.append(keeping)
            early = [self._early.popleft() for _ in range(len(self._early))]
        try:
            for lease in early:
                self.add(*lease)
            yield
        finally:
            keeping.closed.set()
            with self._lock:
                self._open.remove(keeping)

    def add(self, path: str, renew: Renew) -> None:
        with self._lock:
            if not self._open:
                self._early.append((path, renew))
                return
            own = (keeping for keeping in reversed(self._open) if keeping.thread == threading.get_ident())
            _, warn, closed = next(own, self._open[0])
        threading.Thread(target=_keep, args=(path, renew, warn, closed), daemon=True).start()


def _keep(path: str, renew: Renew, warn: Warn, closed: threading.Event) -> None:
    pause, end, failures = _SOONEST_SECONDS, math.inf, 0
    told: set[str] = set()

    def tell(code: str, message: str, hint: str) -> None:
        if code not in told and not closed.is_set():
            told.add(code)
            warn(Problem(code, f"The credentials from {path} {message}", hint, warning=True))

    while not closed.wait(pause):
        start = time.monotonic()
        outcome = renew()
        if isinstance(outcome, Problem):
            tell("lease-not-renewed", f"were not renewed, and may expire. {outcome.message}", outcome.hint)
            if outcome.code == GONE:
                return
            failures += 1
            pause = min(_FIRST_RETRY_SECONDS * 2 ** min(failures - 1, 6), max(end - start, 0) / 3 or math.inf)
        else:
            failures, end, pause = 0, start + outcome.seconds, outcome.seconds / 3
            if outcome.limit and outcome.seconds <= _NOTICE_SECONDS:
                message = f"expire in {outcome.seconds:.0f} s, because of {outcome.limit}."
                tell("lease-ending", message, "If the job needs them for longer, have Vault's operator raise that.")
        pause = max(_SOONEST_SECONDS, min(pause, _LATEST_SECONDS))
