"""Record fetches and refusals in the audit. Entries hold names, never values.

Events are counted per minute in memory and written in batches. A batch that fails is retried, and counts once.
"""

import asyncio
import json
import logging
import re
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from configsvc.db.audit import BatchWriter, prune_fetches
from configsvc.db.database import Database
from configsvc.model.access import AuditEntry
from configsvc.model.problems import BadValue, Refusal
from configsvc.resolve.plan import Plan, Selection
from configsvc.resolve.run_overrides import Names
from configsvc.server.logs import log
from configsvc.server.thread_pool import ThreadPool

_NAME = re.compile(r"(?!.*ctx_[\w-]{43})\w[\w. -]{0,99}")
_VALID_NAMES = {
    "nothing-published": 0,
    "unknown-revision": 0,
    "unknown-environment": 0,
    "unknown-job": 1,
    "unknown-instance": 2,
    "unknown-customer": 3,
}
"""For each error code, how many of the selection's names (environment, job, instance, customer) are known valid."""
_MAX_DETAILED_ROWS = 50_000
_PRUNE_BATCH_SIZE = 5000
_PRUNING_SECONDS = 3600


class Event(NamedTuple):
    action: str
    environment: str | None = None
    job: str | None = None
    instance: str | None = None
    customer: str | None = None
    detail: str = "{}"
    """JSON text, so that equal events are counted together."""


def fetched(selection: Selection, **detail: object) -> Event:
    """Return the event for a successful fetch."""
    given = {key: value for key, value in (detail | {"groups": selection.groups}).items() if value}
    return Event("fetch", *selection[:4], json.dumps(given, sort_keys=True))


@lru_cache(maxsize=1024)
def unchanged(event: Event) -> Event:
    """Return the same event, marked as answered with 304 Not Modified."""
    return event._replace(detail=json.dumps(json.loads(event.detail) | {"unchanged": True}, sort_keys=True))


def leased(selection: Selection, path: str) -> Event:
    """Return the event for dynamic credentials that were created at this Vault path."""
    return fetched(selection, vault=[path])._replace(action="lease")


def denied(selection: Selection | None, route: str, code: str) -> Event:
    """Return the event for a request that was not authenticated or not authorized."""
    return _refused("denied", selection[:4] if selection else (), route, code)


def failed(selection: Selection, route: str, codes: Collection[str]) -> Event:
    """Return the event for a fetch that failed with these problem codes."""
    valid = min(_VALID_NAMES.get(code, 4) for code in codes)
    return _refused("failed", selection[:4][:valid], route, next(iter(codes)))


def known_keys(plan: Plan, overridden: Collection[str]) -> list[str]:
    """Return the keys of the variables with these names. Other text is dropped, since it may be a misplaced secret."""
    if not overridden:
        return []
    names, keys = Names(plan), set()
    for name in overridden:
        with suppress(BadValue):
            keys.add(names.find(name))
    return sorted(filter(None, keys))


def _refused(action: str, names: Iterable[str | None], route: str, code: str) -> Event:
    """Build the event for a refusal. The names are the caller's own text, so drop any that do not look like names."""
    safe = (name if name and _NAME.fullmatch(name) else None for name in names)
    return Event(action, *safe)._replace(detail=json.dumps({"code": code, "route": route}))  # type: ignore[arg-type]


_Row = tuple[str, float, str, Event, int | None]
"""The project, the minute, the actor, the event and the revision."""


class AuditBuffer:
    """Counts events in memory until `flush` writes them to the audit."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._thread = ThreadPool("audit", 1)
        self._writer = BatchWriter(database.transactions)
        self._counts: Counter[_Row] = Counter()
        self._flush_lock = asyncio.Lock()
        self._pruning_due = 0.0

    @property
    def pending(self) -> int:
        return len(self._counts) + self._writer.unconfirmed

    def count(self, project: str, actor: str, event: Event, revision: int | None = None) -> None:
        if len(self._counts) >= _MAX_DETAILED_ROWS:
            event = Event(event.action, detail='{"overflow": true}')
        self._counts[project, time.time() // 60, actor, event, revision] += 1

    async def flush(self) -> None:
        async with self._flush_lock:
            if self.pending:
                batch, self._counts = self._counts, Counter()
                unwritten = await self._thread.run(self._write, batch)
                self._counts.update({key: times for key, times in batch.items() if key[0] in unwritten})

    async def prune(self, days: int) -> None:
        """Delete one batch of old fetch entries, so that writers wait only briefly.

        When none are left, pause for an hour.
        """
        if time.monotonic() >= self._pruning_due:
            before = datetime.now(UTC) - timedelta(days)
            pruned = await self._thread.run(prune_fetches, self._database.transactions, before, _PRUNE_BATCH_SIZE)
            if pruned:
                log("audit-pruned", entries=pruned, before=before.isoformat(timespec="minutes"))
            else:
                self._pruning_due = time.monotonic() + _PRUNING_SECONDS

    def _write(self, batch: Counter[_Row]) -> set[str]:
        """Write a batch, and return the projects whose entries could not be written."""
        entries: dict[str, list[AuditEntry]] = defaultdict(list)
        for (project, minute, actor, event, revision), times in batch.items():
            fields: dict[str, Any] = event._asdict()
            fields |= {"detail": json.loads(event.detail), "revision": revision, "times": times}
            entries[project].append(AuditEntry(datetime.fromtimestamp(minute * 60, UTC), actor, **fields))
        try:
            for project in list(entries):
                self._writer.add(project, entries[project])
                del entries[project]
            self._writer.confirm()
        except Refusal as refusal:
            log("audit-delayed", logging.ERROR, cause=str(refusal))
        except Exception as failure:
            log("audit-delayed", logging.ERROR, failure)
        return set(entries)
