"""Fetches and refusals, counted by the minute and added to the audit in batches. A batch that fails is kept."""

import asyncio
import json
import logging
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from typing import Any

from configsvc.model.access import AuditEntry
from configsvc.model.problems import Refusal
from configsvc.server.events import Event
from configsvc.server.logs import log
from configsvc.server.sharing import Threads
from configsvc.store.audit import prune_fetches
from configsvc.store.database import Database

_DETAILED_ROWS = 50_000
_PRUNED_AT_ONCE = 5000
_PRUNING_SECONDS = 3600

_Row = tuple[str, float, str, Event, int | None]
"""The project, the minute, the actor, what happened and the revision."""


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._thread = Threads("audit", 1)
        self._counts: Counter[_Row] = Counter()
        self._turn = asyncio.Lock()
        self._pruning_due = 0.0

    @property
    def pending(self) -> int:
        return len(self._counts)

    def count(self, project: str, actor: str, event: Event, revision: int | None = None) -> None:
        if len(self._counts) >= _DETAILED_ROWS:
            event = Event(event.action, detail='{"overflow": true}')
        self._counts[project, time.time() // 60, actor, event, revision] += 1

    async def flush(self) -> None:
        async with self._turn:
            if self._counts:
                batch, self._counts = self._counts, Counter()
                unwritten = await self._thread.run(self._write, batch)
                self._counts.update({key: times for key, times in batch.items() if key[0] in unwritten})

    async def prune(self, days: int) -> None:
        """One batch, so that no writer waits long. Once none is left, it rests for an hour."""
        if time.monotonic() >= self._pruning_due:
            before = datetime.now(UTC) - timedelta(days)
            pruned = await self._thread.run(prune_fetches, self._database.transactions, before, _PRUNED_AT_ONCE)
            if pruned:
                log("audit-pruned", entries=pruned, before=before.isoformat(timespec="minutes"))
            else:
                self._pruning_due = time.monotonic() + _PRUNING_SECONDS

    def _write(self, batch: Counter[_Row]) -> set[str]:
        """Gives the projects whose entries were not written."""
        entries: dict[str, list[AuditEntry]] = defaultdict(list)
        for (project, minute, actor, event, revision), times in batch.items():
            fields: dict[str, Any] = event._asdict()
            fields |= {"detail": json.loads(event.detail), "revision": revision, "times": times}
            entries[project].append(AuditEntry(datetime.fromtimestamp(minute * 60, UTC), actor, **fields))
        try:
            for project in list(entries):
                self._database.audit(project).add(entries[project])
                del entries[project]
        except Refusal as refusal:
            log("audit-delayed", logging.ERROR, cause=str(refusal))
        except Exception as failure:
            log("audit-delayed", logging.ERROR, failure)
        return set(entries)
