"""Authorize and audit the backup of one project for its admin, who has no access to the store's other projects."""

from datetime import datetime

from configsvc.db.database import Database
from configsvc.model.access import AuditEntry, Caller
from configsvc.store.local.permissions import ADMINISTER, require
from configsvc.store.local.revisions import find_revision


def check_backup(database: Database, project: str, caller: Caller) -> None:
    """Refuse a backup that this caller may not have, or that would be empty."""
    require(caller, ADMINISTER)
    find_revision(database.history(project), "head")  # An empty backup must not replace last night's.


def audit_backup(database: Database, project: str, caller: Caller, head: int, now: datetime) -> None:
    database.audit(project).add([AuditEntry(now, caller.name or "", "backup", revision=head)])
