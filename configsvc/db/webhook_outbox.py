"""Queue webhook events for delivery. Each is written in the same transaction as the change that it reports."""

import json
import secrets
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, insert, select

from configsvc.db.tables import deliveries, webhooks
from configsvc.db.transactions import Transactions
from configsvc.model.access import AuditEntry
from configsvc.model.data import Data, as_json
from configsvc.model.rollout_progress import PAUSE_ACTION, RESUME_ACTION
from configsvc.model.webhooks import EVENTS


def queue_events(connection: Connection, project: str, entries: Iterable[AuditEntry]) -> None:
    """Queue events in the caller's transaction. A change's audit entries, one per environment, make one event."""
    events: dict[tuple[Any, ...], set[str]] = defaultdict(set)
    rollouts: dict[tuple[Any, ...], list[Any]] = defaultdict(list)
    for entry in entries:
        if entry.action in EVENTS:
            facts = (entry.action, entry.time, entry.actor, entry.revision, entry.detail.get("request"))
            events[facts, _about_rollout(entry)].update(filter(None, [entry.environment]))
            if isinstance(edited := entry.detail.get("rollouts"), dict):
                rollouts[facts] += [{"environment": entry.environment, "name": n, "kind": k} for n, k in edited.items()]
    if not events:
        return
    hooks = connection.execute(select(webhooks.c.name, webhooks.c.events).where(webhooks.c.project == project)).all()
    for (facts, more), environments in events.items():
        event = dict(zip(("event", "time", "actor", "revision", "request"), facts, strict=True))
        event |= {"project": project, "environments": [*sorted(environments)], **dict(more)}
        if facts in rollouts:
            event["rollouts"] = sorted(rollouts[facts], key=lambda rollout: (rollout["environment"], rollout["name"]))
        text = as_json(event)
        row = {"project": project, "id": secrets.token_hex(16), "event": text, "due": event["time"], "attempts": 0}
        if rows := [row | {"webhook": name} for name, wanted in hooks if event["event"] in json.loads(wanted)]:
            connection.execute(insert(deliveries), rows)


def _about_rollout(entry: AuditEntry) -> tuple[tuple[str, Data], ...]:
    """Return the further fields of an event that pauses or resumes a rollout."""
    if entry.action not in (PAUSE_ACTION, RESUME_ACTION):
        return ()
    return *entry.detail.items(), ("job", entry.job), ("instance", entry.instance), ("customer", entry.customer)


def waiting(transactions: Transactions, now: datetime) -> list[tuple[str, str]]:
    """List the project and name of each webhook that has a delivery due."""
    query = select(deliveries.c.project, deliveries.c.webhook).where(deliveries.c.due <= now).distinct()
    with transactions.reading() as connection:
        return [(project, name) for project, name in connection.execute(query)]
