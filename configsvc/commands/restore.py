"""Restore a backup into an empty store. This needs the database: a server cannot do it."""

from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from configsvc.commands.backup import percent_progress
from configsvc.commands.shared.stores import Stores, locked_store_kind
from configsvc.db import backup as copying
from configsvc.model.access import Allowance, AuditEntry, Token
from configsvc.model.change_requests import MAX_LISTED_REQUESTS, OPEN, ChangeRequest, Protection
from configsvc.model.trusts import Trust
from configsvc.model.webhooks import Webhook
from configsvc.store.local.project import Project


class RestoredAccess(NamedTuple):
    """The access rules in force in a restored project. They may have been revoked or tightened since the backup."""

    tokens: list[Token]
    allowances: list[Allowance]
    webhooks: list[Webhook]
    protections: list[Protection]
    requests: list[ChangeRequest]
    trusts: list[Trust]


def restore(stores: Stores, file: Path, revoker: str | None = None) -> dict[str, int]:
    """Restore a backup, and return the latest revision number of each project.

    If `revoker` is given, every token is revoked and every trust is removed under that name.
    """
    revocation = None if revoker is None else AuditEntry(datetime.now(UTC), revoker, "token-revoke")
    # A lock that does not name its kind of store may come from the store being restored.
    any_lock = stores.workspace is not None and locked_store_kind(stores.workspace.root) is None
    database = stores.database(create=True, any_lock=any_lock)
    return copying.restore(database, file, percent_progress(stores.progress, "Restoring"), revocation)


def restored_access(stores: Stores) -> dict[str, RestoredAccess]:
    """Return the access rules of each project in the store."""
    database, now, found = stores.database(any_lock=True), datetime.now(UTC), {}
    for name in copying.project_names(database):
        project = Project(database, name)
        found[name] = RestoredAccess(
            [token for token in project.admin.tokens() if token.state(now) == "active"],
            project.admin.allowances(),
            project.webhooks.all(),
            project.changes.protections(),
            project.changes.list(OPEN, MAX_LISTED_REQUESTS),
            project.trusts.all(),
        )
    return found
