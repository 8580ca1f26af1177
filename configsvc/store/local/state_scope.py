"""Keep a scoped caller from state outside its scope, also through the names of an older revision."""

from datetime import datetime

from configsvc.db.database import Database
from configsvc.db.state import States
from configsvc.model.access import Caller, Grant
from configsvc.model.state import StateOwner
from configsvc.model.state_renames import StateKey, after_renames
from configsvc.review.state_renames import Names
from configsvc.store.local.permissions import denied
from configsvc.store.local.snapshot_cache import open_revision


def is_in_scope(grant: Grant, key: StateKey) -> bool:
    scopes = (grant.jobs, key.job), (grant.customers, key.customer)
    return grant.covers(key.environment) and all(name in scope for scope, name in scopes if scope)


def require_renamed_owner(
    database: Database,
    project: str,
    caller: Caller,
    owner: StateOwner,
    revision: int | None,
    started: datetime | None = None,
) -> None:
    """Refuse if later renames have taken an owner's state out of the caller's scope.

    A token that is older than the rename keeps its access, so that runs under way can save, until the name is reused.
    """
    if not caller.grant.is_scoped:
        return
    key, leaving = StateKey.of(owner, ""), None
    for rename in States(database.transactions, project).renames_since(revision, started):
        before, key = key, after_renames(key, [rename])
        leaving = None if is_in_scope(caller.grant, key) else leaving or (rename, before)
    if not leaving:
        return
    rename, before = leaving
    if caller.token_created and rename.time and caller.token_created < rename.time:
        head = Names(open_revision(database.history(project), "head").snapshot)
        if getattr(before, rename.kind) not in head.of(rename.kind, key.within(rename.kind)):
            return
    hint = f"The {rename.kind} has been renamed since. Use the latest revision, or a token for the new name."
    raise denied("may not use state that has moved out of its scope", hint, caller)
