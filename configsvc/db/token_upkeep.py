"""Record when tokens were last used, and announce those that expire soon. Neither renews the access stamp."""

import json
import secrets
from collections.abc import Mapping
from datetime import datetime

from sqlalchemy import Connection, insert, select, update

from configsvc.db.access import read_grant
from configsvc.db.tables import access, deliveries, tokens, webhooks
from configsvc.db.transactions import Transactions
from configsvc.model.access import EXPIRY_WARNING
from configsvc.model.data import as_json
from configsvc.model.webhooks import TOKEN_EXPIRING


def record_uses(transactions: Transactions, project: str, uses: Mapping[str, datetime]) -> None:
    """Store the time of each token's use, by hash, unless another server has stored a later one."""
    with transactions.writing() as connection:
        _lock(connection, project)
        for hashed, time in uses.items():
            is_later = tokens.c.last_used.is_(None) | (tokens.c.last_used < time)
            connection.execute(
                update(tokens).filter_by(project=project, hash=hashed).where(is_later).values(last_used=time)
            )


def announce_expiring(transactions: Transactions, now: datetime) -> None:
    """Queue one webhook event for each token that expires soon. Any number of servers may do this at once.

    A token waits until its project has a webhook for the event.
    """
    is_due = (
        (tokens.c.expires > now)
        & (tokens.c.expires <= now + EXPIRY_WARNING)
        & tokens.c.revoked.is_(None)
        & tokens.c.replaced.is_(None)
        & tokens.c.announced.is_(None)
    )
    listening = select(webhooks.c.project, webhooks.c.name, webhooks.c.events)
    with transactions.reading() as connection:
        hooks = connection.execute(listening.where(webhooks.c.project.in_(select(tokens.c.project).where(is_due))))
        projects = {project for project, _, events in hooks if TOKEN_EXPIRING in json.loads(events)}
    for project in sorted(projects):
        with transactions.writing() as connection:
            _lock(connection, project)
            hooks = connection.execute(listening.filter_by(project=project))
            names = [name for _, name, events in hooks if TOKEN_EXPIRING in json.loads(events)]
            marking = update(tokens).filter_by(project=project).where(is_due).values(announced=now)
            for token in connection.execute(marking.returning(tokens)).all() if names else ():
                event = {
                    "event": TOKEN_EXPIRING,
                    "time": now,
                    "actor": "(server)",
                    "revision": None,
                    "request": None,
                    "project": project,
                    "environments": [*read_grant(token.rights).environments],
                    "name": token.name,
                    "expires": token.expires,
                    "last_used": token.last_used,
                }
                row = {"project": project, "id": secrets.token_hex(16), "event": as_json(event), "due": now}
                connection.execute(insert(deliveries), [row | {"webhook": name, "attempts": 0} for name in names])


def _lock(connection: Connection, project: str) -> None:
    """Take the lock that changes of access take first, so that updates of several tokens cannot deadlock."""
    connection.execute(select(access.c.project).filter_by(project=project).with_for_update())
