"""Let jobs' state follow a rename in the files, and refuse to start a job whose state a rename by hand left behind.

The embedded store moves the state at once, since its runs read the files. A named store moves it with the push.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from configsvc.commands.shared.author import authorship
from configsvc.commands.shared.stores import LOCAL, Stores
from configsvc.documents.snapshot import Snapshot
from configsvc.model.installation import require_full_package
from configsvc.model.problems import Problem, Refusal, refuse_errors
from configsvc.model.renames import Renames
from configsvc.model.state import StateOwner
from configsvc.model.state_renames import CUSTOMER, ENVIRONMENT, JOB, VARIABLE, StateKey, StateRename, before_renames
from configsvc.review.state_renames import Names, before_renames_of, by_environment
from configsvc.review.stranded_state import stranded_beside, unclear_rename
from configsvc.runner.tree.pinned_files import PinnedFiles


def follow_renames(
    stores: Stores, files: Snapshot, renames: Renames, environments: Mapping[str, str] | None = None
) -> str | None:
    """Tell the store of renames that concern state or pauses, and say when state moves. `files` is not saved yet."""
    for old, new in (environments or {}).items():
        if (rollouts := files.rollouts(new)) and _is_embedded(stores) and not stores.is_absent:
            from configsvc.store.local.rollouts import rename_with_files

            rename_with_files(stores.database(), stores.project, old, rollouts.values())
    if not (found := _concerning_state(names := Names(files), renames, environments or {})):
        return None
    try:
        stores.refuse_missing_store()
        if not _is_embedded(stores):
            stores.store.renames.register(found, _author(stores))
            return "Any state follows when the new name is published."
        if not stores.is_absent:
            _move_with_files(stores, names, found, must_exist=False)
        return "Any state has moved to the new name."
    except Refusal as refusal:
        message = f"Renaming {found[0]} concerns a job's state, so the store has to know of it."
        raise Refusal(*refusal.problems, Problem("state-not-renamed", message, status=refusal.status)) from None


def move_state(stores: Stores, rename: StateRename) -> int | None:
    """Let state follow a rename by hand. Return how many values have moved, or None if they move with the push."""
    require_full_package("`ctx state move`")
    from configsvc.store.local.state_renames import no_state, normalized, refuse_unless_renamed

    (rename,) = normalized([rename])
    files = Names(stores.snapshot(draft=True)) if stores.workspace else None
    if files and _is_embedded(stores):
        refuse_unless_renamed(files, moves := by_environment(files, rename) or [rename], "workspace")
        return _move_with_files(stores, files, moves, must_exist=True)
    if files and (moves := [each for each in by_environment(files, rename) if files.shows(each)]):
        head = Names(stores.snapshot())
        if waiting := [each for each in moves if not head.shows(each)]:
            if all(getattr(key, rename.kind) != rename.old for key in stores.store.renames.names().keys):
                raise no_state(rename)
            stores.store.renames.register(waiting, _author(stores))
            return None
    return stores.store.renames.move(rename, _author(stores))


def cancel_rename(stores: Stores, rename: StateRename) -> None:
    stores.store.renames.cancel(rename, _author(stores))


def refuse_misplaced_state(stores: Stores, owner: StateOwner, unsaved: Iterable[str]) -> None:
    """Refuse a run from the files that could get another's state, or miss its own. `unsaved` have no stored value."""
    unsaved = list(unsaved)
    if not unsaved and _is_embedded(stores):
        return
    names, unclear, stranded = (_survey_once if isinstance(stores.workspace, PinnedFiles) else _survey)(stores)
    for rename in unclear:
        if rename.name_in(StateKey.of(owner, rename.old)) in (rename.old, rename.new):
            raise Refusal(unclear_rename(rename))
    refuse_errors(filter(None, (stranded_beside(StateKey.of(owner, name), stranded, names) for name in unsaved)))


def _survey(stores: Stores) -> tuple[Names, list[StateRename], list[tuple[str, StateKey]]]:
    """Return the files' names, the registered renames of which they have both, and the state that has none of them."""
    names, (registered, keys) = Names(stores.snapshot(draft=True)), stores.store.renames.names()
    chains = [*registered, *(e._replace(old=before_renames_of(e, registered[:at])) for at, e in enumerate(registered))]
    unclear = [e for e in chains if e.old != e.new and names.has(e, e.old) and names.has(e, e.new)]
    onward = [each._replace(old=each.new, new=each.old) for each in reversed(registered)]
    renamed = (before_renames(key, onward) for key in keys if not key.is_displaced and names.lacking(key))
    return names, unclear, [(kind, key) for key in renamed if (kind := names.lacking(key))]


_survey_once = lru_cache(1)(_survey)
"""The rows of `ctx run --each` share one copy of the files, and so one survey."""


def _concerning_state(names: Names, renames: Renames, environments: Mapping[str, str]) -> list[StateRename]:
    found = [StateRename(JOB, old, new) for old, new in renames.jobs.items() if names.of(VARIABLE, new)]
    for old, new in renames.variables.items():
        if new.job and old != new and new.name in names.of(VARIABLE, new.job):
            found.append(StateRename(VARIABLE, old.name, new.name, new.job))
    if (renames.customers or environments) and any(names.of(VARIABLE, job) for job in names.of(JOB)):
        found += [
            StateRename(ENVIRONMENT, *pair) for pair in environments.items() if len({*map(str.casefold, pair)}) > 1
        ]
        for old_name, new_name in renames.customers.items():
            found += by_environment(names, StateRename(CUSTOMER, old_name, new_name))
    return found


def _is_embedded(stores: Stores) -> bool:
    return not stores.is_remote and stores.workspace is not None and stores.kind == LOCAL


def _move_with_files(stores: Stores, files: Names, renames: list[StateRename], must_exist: bool) -> int:
    from configsvc.model.access import OWNER
    from configsvc.store.local.state_renames import ProjectRenames

    database = stores.database()
    own = ProjectRenames(database, stores.project, OWNER, database.transactions.now)
    return own.move_with_files(files, renames, _author(stores), must_exist)


def _author(stores: Stores) -> str:
    return authorship(stores.environ, stores.workspace, "").author
