"""Register the renames that state is to follow, cancel them, and move state after a rename by hand."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

from configsvc.db.audit import add_entries
from configsvc.db.database import Database
from configsvc.db.state import lock_project
from configsvc.db.state_renames import DECLINED, UNPUBLISHED, RenameLog
from configsvc.documents.layout import check_name
from configsvc.model.access import AuditEntry, Caller
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.model.state_renames import (
    CUSTOMER,
    ENVIRONMENT,
    INSTANCE,
    JOB,
    KINDS,
    VARIABLE,
    StateRename,
    StoredNames,
    after_renames,
    before_renames,
)
from configsvc.model.variables import VARIABLE_NAME
from configsvc.review.state_renames import Names, before_renames_of, by_environment
from configsvc.store.local.permissions import EDIT, denied, require, require_reading
from configsvc.store.local.snapshot_cache import EMPTY_REVISION, open_revision
from configsvc.store.local.state import protected_from
from configsvc.store.local.state_moves import audit_entry
from configsvc.store.local.state_scope import is_in_scope


class ProjectRenames:
    def __init__(self, database: Database, project: str, caller: Caller, clock: Callable[[], datetime]) -> None:
        self._database = database
        self._history = database.history(project)
        self._project = project
        self._caller = caller
        self._clock = clock

    def names(self) -> StoredNames:
        require_reading(self._caller)
        with self._database.transactions.snapshot() as connection:
            log = RenameLog(connection, self._project)
            keys = [key for key in log.keys() if is_in_scope(self._caller.grant, key)]  # noqa: SIM118
            registered = log.registered()
        if self._caller.grant.is_scoped:
            registered = [each for each in registered if any(each.name_in(key) == each.old for key in keys)]
        return StoredNames(registered, keys)

    def register(self, renames: Sequence[StateRename], author: str) -> None:
        renames, (_, head) = self._permitted(renames, author), self._head()
        with self._writing() as (log, audit):
            registered = log.registered()
            for rename in renames:
                place = before_renames(rename.old_key, registered).within(rename.kind)
                if rename.new in head.of(rename.kind, place) and before_renames_of(rename, registered) != rename.new:
                    message = f"The latest revision still has the {rename.kind} {rename.new}, which may have state."
                    hint = "Push the change that frees the name first, or pull if someone else has added it."
                    raise Refusal(Problem("unclear-rename", message, hint))
                log.add(rename)
                audit.append(audit_entry("state-rename", rename))

    def cancel(self, rename: StateRename, author: str) -> None:
        require(self._caller, EDIT)
        (rename,) = normalized([rename])
        with self._writing() as (log, audit):
            same_kind = [each for each in log.registered() if _is_at(rename, each) and self._covers(each)]
            last = [each for each in same_kind if each.new == rename.new]
            found = [each for each in last if rename.old in (each.old, before_renames_of(each, same_kind))]
            log.remove(each.id for each in found)
            if not found:  # The next push may then replace the old name with the new one, and move nothing.
                keys, registered = log.keys(), log.registered()
                keys += [after_renames(key, registered) for key in keys]
                places = {key.within(rename.kind) for key in keys if getattr(key, rename.kind) == rename.old}
                each_one = (rename._replace(within=within) for within in sorted(places))
                found = self._permitted([e for e in each_one if _is_at(rename, e) and self._covers(e)], author)
                for each in found:
                    log.add(each._replace(revision=DECLINED))
            if not found:
                message = f"No rename of {rename} waits to be published, and {rename.old} has no state."
                raise Refusal(Problem("unknown-rename", message))
            audit += (audit_entry("state-rename-cancel", each) for each in self._permitted(found, author))

    def move(self, rename: StateRename, author: str) -> int:
        require(self._caller, EDIT)
        (number, head), (rename,) = self._head(), normalized([rename])
        moves = self._permitted([e for e in by_environment(head, rename) if self._covers(e)] or [rename], author)
        self._require_unprotected(moves)
        refuse_unless_renamed(head, moves, "latest revision")
        since = self._published_in(moves[0], number)
        return self._apply([each._replace(revision=since) for each in moves], head, must_exist=True)

    def move_with_files(self, files: Names, renames: Sequence[StateRename], author: str, must_exist: bool) -> int:
        """Move state even before the rename is published, for the embedded store, whose runs read the files."""
        moves, (number, head) = self._permitted(renames, author), self._head()
        with self._database.requests(self._project).reading() as reader:
            ahead = {(each.kind, each.new) for each in reader.state_renames.find() if each.revision == UNPUBLISHED}
        first = moves[0]
        is_published = head.shows(first) and (first.kind, first.old) not in ahead
        since = self._published_in(first, number) if must_exist and is_published else UNPUBLISHED
        return self._apply([each._replace(revision=since) for each in moves], files, must_exist)

    def _published_in(self, rename: StateRename, head: int) -> int:
        """Return the revision that has replaced the old name with the new one."""

        def is_renamed(revision: int) -> bool:
            return Names(open_revision(self._history, revision).snapshot).shows(rename)

        return bisect_left(range(head), True, lo=1, key=is_renamed)

    def _apply(self, moves: list[StateRename], names: Names, must_exist: bool) -> int:
        """Apply moves, and return how many values have moved."""
        with self._writing() as (log, audit):
            keys, earlier = log.keys(), [each for each in log.find() if each.revision]
            count = sum(move.name_in(key) == move.old for move in moves for key in keys)
            if must_exist and not count:
                raise no_state(moves[0])
            for move in moves:
                into_new = [e.old for e in earlier if (e.kind, e.within, e.new) == (move.kind, move.within, move.new)]
                # If the rename was undone with git and is now repeated, the state is there already.
                if log.has_state(move) or not (must_exist or into_new[-1:] == [move.old]):
                    log.move(move, names.snapshot.environment_names)
                    audit.append(audit_entry("state-move", move))
        return count

    @contextmanager
    def _writing(self) -> Iterator[tuple[RenameLog, list[AuditEntry]]]:
        transactions, entries = self._database.transactions, list[AuditEntry]()
        with transactions.writing() as connection:
            lock_project(connection, self._project)
            yield RenameLog(connection, self._project), entries
            add_entries(transactions.backend, connection, self._project, entries)

    def _head(self) -> tuple[int, Names]:
        number, snapshot = open_revision(self._history, "head") if self._history.head() else EMPTY_REVISION
        return number, Names(snapshot)

    def _permitted(self, renames: Sequence[StateRename], author: str) -> list[StateRename]:
        """Check renames, and return them with the time and the caller."""
        require(self._caller, EDIT)
        renames, now = normalized(renames), self._clock()
        if not all(map(self._covers, renames)):
            hint = "Its scope must cover all the state under the old name and under the new one."
            raise denied("may not rename this, because of the state that would move", hint, self._caller)
        return [StateRename(*each[:4], time=now, actor=self._caller.name or author) for each in renames]

    def _covers(self, rename: StateRename) -> bool:
        grant = self._caller.grant
        scopes = {ENVIRONMENT: [*map(str.casefold, grant.environments)], JOB: grant.jobs, CUSTOMER: grant.customers}
        names = {kind: {name} for kind, name in rename.place.items()} | {rename.kind: {rename.old, rename.new}}
        return all(kind in names and names[kind] <= {*scope} for kind, scope in scopes.items() if scope)

    def _require_unprotected(self, moves: list[StateRename]) -> None:
        protected = protected_from(self._database, self._project, self._caller)
        for move in moves:
            environments = {move.old, move.new} if move.kind == ENVIRONMENT else {move.place.get(ENVIRONMENT)} - {None}
            if protected & (environments or protected):
                raise denied(
                    "may not move state in a protected environment", "This needs the role admin.", self._caller
                )


def no_state(rename: StateRename) -> Refusal:
    message = f"The {rename.kind} {rename.old} has no state."
    return Refusal(Problem("no-state", message, "`ctx state list` shows what there is."))


def _is_at(given: StateRename, other: StateRename) -> bool:
    """Return whether a rename is of the given kind and place. The given one may leave out the environment."""
    return other.kind == given.kind and all(name in ("", other.place[kind]) for kind, name in given.place.items())


def refuse_unless_renamed(names: Names, moves: Sequence[StateRename], version: str) -> None:
    """Refuse to take state from a name that is in use, or to give it to one that is not."""
    for move in normalized(moves):
        if not names.shows(move):
            message = f"The {version} must have the {move.kind} {move.new}, and no longer {move.old}."
            raise Refusal(Problem("not-renamed", message, "To copy a value, use `ctx state set`."))


def normalized(renames: Sequence[StateRename]) -> list[StateRename]:
    """Refuse bad names, and fold those of environments."""
    found = []
    for kind, old, new, within, *_ in renames:
        if kind == ENVIRONMENT:
            old, new = old.casefold(), new.casefold()
        if kind not in KINDS or old == new or (kind in (VARIABLE, INSTANCE) and not within):
            message = "A rename needs a kind, two different names and, for a variable or an instance, its job."
            raise Refusal(Problem("usage", message, status=Status.USAGE))
        if kind != VARIABLE:
            check_name(kind, new)
        elif not re.fullmatch(VARIABLE_NAME, new):
            raise Refusal(Problem("bad-name", "The new name is not a valid name for a variable."))
        environment, _, job = within.rpartition("/")
        places = {CUSTOMER: within.casefold(), VARIABLE: within, INSTANCE: f"{environment.casefold()}/{job}"}
        found.append(StateRename(kind, old, new, places.get(kind, "")))
    return found
