"""Back up one project for its admin, who has no access to the store's other projects."""

from datetime import datetime
from pathlib import Path

from configsvc.db.backup import backup
from configsvc.db.database import Database
from configsvc.model.access import AuditEntry, Caller
from configsvc.store.local.permissions import ADMINISTER, require
from configsvc.store.local.revisions import find_revision


def back_up_project(database: Database, project: str, caller: Caller, file: Path, now: datetime) -> None:
    require(caller, ADMINISTER)
    find_revision(database.history(project), "head")  # An empty backup must not replace last night's.
    heads = backup(database, file, project=project)
    database.audit(project).add([AuditEntry(now, caller.name or "", "backup", revision=heads[project])])
