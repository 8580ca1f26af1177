"""Remember what each secret was when it was last read, and decide when a watched one is read again.

Vault and files are read whenever the watchers' loop reaches them. Other stores charge for each read or throttle them,
so their secrets are read at a longer interval, and only a few a second.
"""

import asyncio
import math
import time

from cachetools import LRUCache

from configsvc.server.fetch.targets import ReadTarget, store_of
from configsvc.server.settings import STORE_POLLS_A_SECOND

_MAX_FINGERPRINTS = 100_000
_NEVER_SEEN = (None, -math.inf)


class Polls:
    def __init__(self, store_seconds: float) -> None:
        self._store_seconds = store_seconds
        self._last_seen: LRUCache[ReadTarget, tuple[int | None, float]] = LRUCache(_MAX_FINGERPRINTS)
        self._last_turns: dict[str, float] = {}
        self._queued: set[ReadTarget] = set()
        self.cycle_seconds = 0.0
        """How long the watchers' loop takes to reach every watched secret."""

    def record(self, target: ReadTarget, fingerprint: int | None = None, until: float = -math.inf) -> None:
        """Record a read and when it expires. Without a fingerprint, record that it failed."""
        self._last_seen[target] = fingerprint, until

    def fingerprint(self, target: ReadTarget) -> int | None:
        return self._last_seen.get(target, _NEVER_SEEN)[0]

    def is_unchanged(self, target: ReadTarget, fingerprint: int) -> bool:
        """Return whether a secret was the same when it was last read, and polling has kept up with it since."""
        seen, until = self._last_seen.get(target, _NEVER_SEEN)
        until += 2 * self.cycle_seconds + (self._store_seconds if store_of(target) else 0)
        return seen == fingerprint and (time.monotonic() < until or target in self._queued)

    async def wait_for_turn(self, target: ReadTarget) -> bool:
        """Return True when a watched secret may be read, or False at once if it is not due."""
        if not (store := store_of(target)):
            return True
        now = time.monotonic()
        if target in self._queued or now < self._last_seen.get(target, _NEVER_SEEN)[1] + self._store_seconds:
            return False
        turn = self._last_turns[store] = max(now, self._last_turns.get(store, -math.inf) + 1 / STORE_POLLS_A_SECOND)
        self._queued.add(target)
        try:
            await asyncio.sleep(turn - now)
        finally:
            self._queued.remove(target)
        return True
