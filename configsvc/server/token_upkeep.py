"""Write the last use of tokens, and announce their expiry, in the background. No request waits for either."""

import time
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime

from configsvc.db.database import Database
from configsvc.db.token_upkeep import announce_expiring, record_uses
from configsvc.model.problems import Refusal
from configsvc.server.thread_pool import ThreadPool

_ANNOUNCING_SECONDS = 60


class TokenUpkeep:
    def __init__(self, database: Database, uses: dict[tuple[str, str], float]) -> None:
        """`uses` is where requests note their time, by project and token hash. Entries are taken out of it."""
        self._transactions = database.transactions
        self._uses = uses
        self._written: dict[tuple[str, str], float] = {}
        self._announcing_due = 0.0
        self._thread = ThreadPool("tokens", 1)

    async def run(self) -> None:
        await self._write_uses()
        if time.monotonic() >= self._announcing_due:
            self._announcing_due = time.monotonic() + _ANNOUNCING_SECONDS
            await self._thread.run(announce_expiring, self._transactions, datetime.now(UTC))

    async def close(self) -> None:
        with suppress(Refusal):  # The audit's last flush reports that the store is down.
            await self._write_uses()

    async def _write_uses(self) -> None:
        """Write the minute of each use, so that a busy token costs one write a minute. A failed batch stays noted."""
        noted = self._uses.copy()
        minutes = {key: seconds - seconds % 60 for key, seconds in noted.items()}
        batches: dict[str, dict[str, datetime]] = defaultdict(dict)
        for (project, hashed), minute in minutes.items():
            if self._written.get((project, hashed)) != minute:
                batches[project][hashed] = datetime.fromtimestamp(minute, UTC)
        for project, batch in batches.items():
            await self._thread.run(record_uses, self._transactions, project, batch)
        self._written |= minutes
        for key, seconds in noted.items():
            if self._uses.get(key) == seconds:
                del self._uses[key]
