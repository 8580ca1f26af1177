"""Store a project's webhooks, and let senders claim their deliveries. No address or secret is stored in the clear."""

import hmac
import json
import os
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from configsvc.db.access import Access
from configsvc.db.audit import add_entries
from configsvc.db.tables import access, deliveries, webhooks
from configsvc.db.transactions import Transactions
from configsvc.model.access import AuditEntry
from configsvc.model.problems import Problem, Refusal
from configsvc.model.webhooks import MAX_WEBHOOKS, Webhook

_NONCE = bytes(12)
"""A fixed nonce is safe, because each key encrypts only one address, once."""


class Delivery(NamedTuple):
    webhook: str
    id: str
    event: dict[str, Any]
    attempt: int
    """Counted from 1."""
    address: str
    key: bytes


class Webhooks:
    def __init__(self, transactions: Transactions, project: str) -> None:
        self._transactions = transactions
        self._project = project
        self._changing = Access(transactions, project).changing

    def add(self, webhook: Webhook, address: str, entry: AuditEntry) -> bytes:
        """Add a webhook, and return the key that signs its deliveries."""
        with self._changing(entry) as connection:
            names = connection.scalars(select(webhooks.c.name).where(webhooks.c.project == self._project)).all()
            if webhook.name in names:
                hint = "Choose another name, or remove that one first."
                raise Refusal(Problem("exists", f"There is a webhook called {webhook.name} already.", hint))
            if len(names) >= MAX_WEBHOOKS:
                raise Refusal(Problem("limit", f"A project can have up to {MAX_WEBHOOKS} webhooks.", "Remove one."))
            salt = os.urandom(16).hex()
            signing, cipher = self._keys(connection, salt)
            row = {field: getattr(webhook, field) for field in ("name", "shown", "created", "creator")}
            row |= {"project": self._project, "salt": salt, "events": json.dumps(webhook.events)}
            connection.execute(insert(webhooks), row | {"sealed": cipher.encrypt(_NONCE, address.encode(), None).hex()})
            connection.execute(delete(deliveries).where(self._deliveries_of(webhook.name)))
        return signing

    def all(self) -> list[Webhook]:
        counting = select(deliveries.c.webhook, func.count()).where(deliveries.c.project == self._project)
        with self._transactions.snapshot() as connection:
            counts = {row[0]: row[1] for row in connection.execute(counting.group_by(deliveries.c.webhook))}
            rows = connection.execute(select(webhooks).where(webhooks.c.project == self._project)).mappings().all()
        return sorted(
            Webhook(**{field: row[field] for field in Webhook._fields if field in row})._replace(
                events=tuple(json.loads(row["events"])), waiting=counts.get(row["name"], 0)
            )
            for row in rows
        )

    def remove(self, name: str, entry: AuditEntry) -> None:
        with self._changing(entry) as connection:
            connection.execute(delete(webhooks).where(self._named(name)))
            connection.execute(delete(deliveries).where(self._deliveries_of(name)))

    def claim(self, name: str, now: datetime, until: datetime) -> Delivery | None:
        """Claim the delivery that has been due longest. No other sender gets it before `until`."""
        due = (
            select(deliveries)
            .where(self._deliveries_of(name), deliveries.c.due <= now)
            .order_by(deliveries.c.due)
            .limit(1)
        )
        with self._transactions.writing() as connection:
            hook = connection.execute(select(webhooks).where(self._named(name))).first()
            if hook is None:  # It was removed while an event was being queued.
                connection.execute(delete(deliveries).where(self._deliveries_of(name)))
                return None
            if (row := connection.execute(due).first()) is None:
                return None
            unclaimed = update(deliveries).where(self._attempt(name, row.id, row.attempts))
            if not connection.execute(unclaimed.values(attempts=row.attempts + 1, due=until)).rowcount:
                return None
            signing, cipher = self._keys(connection, hook.salt)
        address = cipher.decrypt(_NONCE, bytes.fromhex(hook.sealed), None).decode()
        return Delivery(name, row.id, json.loads(row.event), row.attempts + 1, address, signing)

    def record_attempt(
        self, delivery: Delivery, now: datetime, outcome: str, again: datetime | None, entry: AuditEntry | None = None
    ) -> None:
        """Record an attempt's outcome. Retry at `again`, or remove the delivery if that is None."""
        claimed = self._attempt(delivery.webhook, delivery.id, delivery.attempt)
        with self._transactions.writing() as connection:
            noting = update(webhooks).where(self._named(delivery.webhook))
            connection.execute(noting.values(last_time=now, last_outcome=outcome))
            connection.execute((update(deliveries).values(due=again) if again else delete(deliveries)).where(claimed))
            add_entries(self._transactions.backend, connection, self._project, [entry] if entry else [])

    def _keys(self, connection: Connection, salt: str) -> tuple[bytes, Any]:
        """Derive the signing key, and the cipher that encrypts the address."""
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        own = connection.execute(select(access.c.etag_key).where(access.c.project == self._project)).scalar_one()
        keys = hmac.digest(bytes.fromhex(own), f"webhook {salt}".encode(), "sha3_512")
        return keys[:32], AESGCM(keys[32:])

    def _named(self, name: str) -> ColumnElement[bool]:
        return (webhooks.c.project == self._project) & (webhooks.c.name == name)

    def _deliveries_of(self, name: str) -> ColumnElement[bool]:
        return (deliveries.c.project == self._project) & (deliveries.c.webhook == name)

    def _attempt(self, name: str, id: str, attempts: int) -> ColumnElement[bool]:
        return self._deliveries_of(name) & (deliveries.c.id == id) & (deliveries.c.attempts == attempts)
