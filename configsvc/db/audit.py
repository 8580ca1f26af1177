"""Write and search a project's audit log. Identical entries share one row, with a count."""

import json
import secrets
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, select, tuple_

from configsvc.db.backend import Backend
from configsvc.db.errors import COMMIT_UNKNOWN
from configsvc.db.queries import batches
from configsvc.db.tables import access, audit, submissions
from configsvc.db.transactions import Transactions
from configsvc.db.webhook_outbox import queue_events
from configsvc.model.access import AuditEntry, AuditQuery, Grant
from configsvc.model.data import as_json
from configsvc.model.problems import Refusal
from configsvc.model.revisions import content_hash

_BATCH_ID_LIFE = timedelta(days=30)


def add_entries(backend: Backend, connection: Connection, project: str, entries: Iterable[AuditEntry]) -> None:
    """Add entries in the caller's transaction, and queue their webhook events."""
    entries = list(entries)
    queue_events(connection, project, entries)
    rows: dict[str, dict[str, Any]] = {}
    for entry in entries:
        row = entry._asdict() | {"project": project, "detail": as_json(dict(entry.detail)), "times": 0}
        identity = content_hash(ascii(row).encode())[:32]
        folded = entry.environment and entry.environment.casefold()
        rows.setdefault(identity, row | {"identity": identity, "folded_environment": folded})["times"] += entry.times
    adding = backend.insert(audit)
    counting = adding.on_conflict_do_update(
        index_elements=list(audit.primary_key), set_={"times": audit.c.times + adding.excluded.times}
    )
    # Every replica writes rows in the same order, so that two batches cannot deadlock.
    for batch in batches(rows[identity] for identity in sorted(rows)):
        connection.execute(counting, batch)


def prune_fetches(transactions: Transactions, before: datetime, limit: int) -> int:
    """Delete up to `limit` old fetch entries across all projects, and return how many were deleted."""
    # Each project with a fetch has had a token, and listing the projects lets the query use the primary key.
    is_old = audit.c.project.in_(select(access.c.project)) & (audit.c.time < before)
    keys = select(*audit.primary_key).where(is_old, audit.c.action == "fetch").limit(limit)
    with transactions.writing() as connection:
        return connection.execute(delete(audit).where(tuple_(*audit.primary_key).in_(keys))).rowcount


class _Batch(NamedTuple):
    project: str
    id: str
    entries: list[AuditEntry]


class BatchWriter:
    """Writes batches of entries exactly once, for one thread at a time.

    Counts add up, so a batch whose commit got no reply cannot simply be written again. Each batch records its id
    in the same transaction. That shows whether it was written, and the next batch removes it.
    """

    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions
        self._unconfirmed: _Batch | None = None
        self._last_written: tuple[str, str] | None = None

    @property
    def unconfirmed(self) -> int:
        """Return how many entries are kept for `confirm`."""
        batch = self._unconfirmed
        return len(batch.entries) if batch else 0

    def add(self, project: str, entries: list[AuditEntry]) -> None:
        """Write the entries, or keep them if the outcome is unknown. If it raises, they were not written."""
        self.confirm()
        batch = _Batch(project, f"audit-{secrets.token_hex(16)}", entries)
        try:
            self._write(batch)
        except Refusal as refusal:
            if refusal.problems[0].code != COMMIT_UNKNOWN:
                raise
            self._unconfirmed = batch

    def confirm(self) -> None:
        """Write the batch that was kept, unless the store has it already."""
        if self._unconfirmed:
            self._write(self._unconfirmed)
            self._unconfirmed = None

    def _write(self, batch: _Batch) -> None:
        backend, now = self._transactions.backend, self._transactions.now()
        recording = backend.insert(submissions).on_conflict_do_nothing().returning(submissions.c.id)
        if self._last_written:
            is_spent = tuple_(submissions.c.project, submissions.c.id) == self._last_written
        else:  # Each process that ends leaves its last id behind.
            is_spent = submissions.c.expires < now
        with self._transactions.writing() as connection:
            if connection.scalar(
                recording, {"project": batch.project, "id": batch.id, "expires": now + _BATCH_ID_LIFE}
            ):
                connection.execute(delete(submissions).where(is_spent))
                add_entries(backend, connection, batch.project, batch.entries)
        self._last_written = batch.project, batch.id


class Audit:
    def __init__(self, transactions: Transactions, project: str) -> None:
        self._transactions = transactions
        self._project = project

    def add(self, entries: Iterable[AuditEntry]) -> None:
        with self._transactions.writing() as connection:
            add_entries(self._transactions.backend, connection, self._project, entries)

    def find(self, query: AuditQuery, within: Grant) -> list[AuditEntry]:
        """Return the matching entries, newest first. A scoped grant sees only entries that name its scope."""
        found = select(*(audit.c[field] for field in AuditEntry._fields)).where(audit.c.project == self._project)
        wanted: list[tuple[str, Iterable[str | None]]] = [
            ("folded_environment", [query.environment and query.environment.casefold()]),
            ("folded_environment", map(str.casefold, within.environments)),
            ("job", within.jobs),
            ("customer", within.customers),
            ("action", [query.action]),
        ]
        for column, names in wanted:
            if given := [name for name in names if name is not None]:
                found = found.where(audit.c[column].in_(given))
        if query.first_revision:
            found = found.where(audit.c.revision >= query.first_revision)
        if query.last_revision:
            found = found.where(audit.c.revision <= query.last_revision)
        if query.since:
            found = found.where(audit.c.time >= query.since)
        if query.until:
            found = found.where(audit.c.time <= query.until)
        with self._transactions.snapshot() as connection:
            for field in ("job", "customer", "actor"):
                if (name := getattr(query, field)) is not None:
                    found = found.where(audit.c[field].in_(self._matching_names(connection, field, name)))
            rows = connection.execute(found.order_by(audit.c.time.desc(), audit.c.identity).limit(query.limit))
            return [AuditEntry(*row)._replace(detail=json.loads(row.detail)) for row in rows]

    def _matching_names(self, connection: Connection, column: str, name: str) -> list[str]:
        """List the stored names that match in any case. Python compares them, since SQLite folds only ASCII letters."""
        known = connection.scalars(select(audit.c[column]).where(audit.c.project == self._project).distinct())
        return [other for other in known if other and other.casefold() == name.casefold()]
