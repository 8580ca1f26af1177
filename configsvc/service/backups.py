"""A backup for a project's admin, who has no right to the store's other projects."""

from datetime import datetime
from pathlib import Path

from configsvc.model.access import AuditEntry, Caller
from configsvc.service.permissions import ADMINISTER, require
from configsvc.service.revisions import find_revision
from configsvc.store.backup import backup
from configsvc.store.database import Database


def back_up_project(database: Database, project: str, caller: Caller, file: Path, now: datetime) -> None:
    require(caller, ADMINISTER)
    find_revision(database.history(project), "head")  # An empty backup must not replace last night's.
    heads = backup(database, file, project=project)
    database.audit(project).add([AuditEntry(now, caller.name or "", "backup", revision=heads[project])])
