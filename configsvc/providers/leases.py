"""Keep leased credentials valid while a job runs. With none to keep, no thread starts.

Each is renewed at once, since its true life is unknown until then, and again when a third of that has passed.
Trouble is reported once for each cause, and never ends the job.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from configsvc.model.problems import Problem

Warn = Callable[[Problem], None]

_SOONEST_SECONDS = 0.25
_LATEST_SECONDS = 3600.0
_FIRST_RETRY_SECONDS = 1.0


class Renewal(NamedTuple):
    seconds: float
    """How long the credentials last from now."""
    limit: str = ""
    """Why they will never last longer, if so: like "the role's maximum TTL"."""


Renew = Callable[[], Renewal | Problem]


class Upkeep:
    """Safe to share among threads."""

    def __init__(self) -> None:
        self._open: tuple[Warn, threading.Event] | None = None

    @contextmanager
    def keeping(self, warn: Warn) -> Iterator[None]:
        outer, closed = self._open, threading.Event()
        self._open = warn, closed
        try:
            yield
        finally:
            self._open = outer
            closed.set()

    def add(self, path: str, renew: Renew) -> None:
        """Does nothing unless leases are being kept."""
        if opened := self._open:
            threading.Thread(target=_keep, args=(path, renew, *opened), daemon=True).start()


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
            if start > end:
                return
            failures += 1
            pause = min(_FIRST_RETRY_SECONDS * 2 ** min(failures - 1, 6), (end - start) / 3)
        else:
            failures, end, pause = 0, start + outcome.seconds, outcome.seconds / 3
            if outcome.limit:
                message = f"expire in {outcome.seconds:.0f} s, because of {outcome.limit}."
                tell("lease-ending", message, "If the job needs them for longer, have Vault's operator raise that.")
        pause = max(_SOONEST_SECONDS, min(pause, _LATEST_SECONDS))
