"""Keep the renames that state follows, move its rows, and find them for a caller who knows them by other names."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from configsvc.db.queries import OPEN, batches
from configsvc.db.tables import revisions, state, state_renames
from configsvc.model.state import StateOwner, StateValue
from configsvc.model.state_renames import (
    ENVIRONMENT,
    VARIABLE,
    StateKey,
    StateRename,
    after_renames,
    before_renames,
)

UNPUBLISHED = OPEN
"""The revision of a rename whose state has moved with the files, before any revision has the new name."""
DECLINED = 0
"""The revision of a pair of names that someone has said is not a rename. It is kept until the old name is removed."""

_COLUMNS = {name: state.c[name] for name in ("job", "instance", "customer")}
_COLUMNS |= {ENVIRONMENT: state.c.folded_environment, VARIABLE: state.c.name}


class RenameLog:
    """A project's renames, on an open connection. To write, the caller must hold `db.state.lock_project`."""

    def __init__(self, connection: Connection, project: str) -> None:
        self.connection = connection
        self.project = project
        self._is_own = state_renames.c.project == project

    def find(self, *conditions: ColumnElement[bool]) -> list[StateRename]:
        return self._select(state_renames.c.revision.is_distinct_from(DECLINED), *conditions)

    def declined(self) -> list[StateRename]:
        return self._select(state_renames.c.revision == DECLINED)

    def since(self, revision: int | None, started: datetime | None) -> list[StateRename]:
        """Return the moves after a revision, or else those after a run from the files has started."""
        if revision is not None:
            return self.find(state_renames.c.revision > revision)
        return self.find(state_renames.c.revision.is_not(None), state_renames.c.time > started) if started else []

    def last_id(self) -> int:
        return self.connection.scalar(select(func.max(state_renames.c.id)).where(self._is_own)) or 0

    def _select(self, *conditions: ColumnElement[bool]) -> list[StateRename]:
        query = select(*(state_renames.c[name] for name in StateRename._fields)).where(self._is_own, *conditions)
        return [StateRename(*row) for row in self.connection.execute(query.order_by(state_renames.c.id))]

    def registered(self) -> list[StateRename]:
        return self.find(state_renames.c.revision.is_(None))

    def keys(self) -> list[StateKey]:
        """Return the variables that have a value."""
        columns = [_COLUMNS[name] for name in StateKey._fields]
        last_value = func.max(state.c.version).filter(state.c.value.is_not(None))
        query = select(*columns).where(state.c.project == self.project).group_by(*columns)
        rows = self.connection.execute(query.having(last_value == func.max(state.c.version)).order_by(*columns))
        return [
            StateKey(env, job, instance or None, customer or None, name) for env, job, instance, customer, name in rows
        ]

    def has_state(self, rename: StateRename) -> bool:
        """Return whether any row has a rename's old name."""
        return (
            self.connection.scalar(select(state.c.version).where(*self._rows(rename, rename.old)).limit(1)) is not None
        )

    def last_revision_with(self, digest: str, until: int) -> int | None:
        same = revisions.c.project == self.project, revisions.c.digest == digest, revisions.c.number <= until
        number: int | None = self.connection.scalar(select(func.max(revisions.c.number)).where(*same))
        return number

    def add(self, rename: StateRename) -> StateRename:
        """Record a rename, and return it with its ID."""
        rename = rename._replace(id=self.last_id() + 1)
        self.connection.execute(insert(state_renames), {"project": self.project, **rename._asdict()})
        return rename

    def move(self, rename: StateRename, environments: Mapping[str, str]) -> None:
        """Record a rename, set aside what the new name had, and move the state. `environments` gives their spelling."""
        rename = self.add(rename)
        for old, new in (rename.new, rename.displaced), (rename.old, rename.new):
            names = {_COLUMNS[rename.kind]: new}
            if rename.kind == ENVIRONMENT:
                names[state.c.environment] = environments.get(rename.new, rename.new) + new.removeprefix(rename.new)
            self.connection.execute(update(state).where(*self._rows(rename, old)).values(names))

    def remove(self, ids: Iterable[int]) -> None:
        for batch in batches(ids):
            self.connection.execute(delete(state_renames).where(self._is_own, state_renames.c.id.in_(batch)))

    def mark_published(self, last_id: int, revision: int) -> None:
        published = self._is_own, state_renames.c.revision == UNPUBLISHED, state_renames.c.id <= last_id
        self.connection.execute(update(state_renames).where(*published).values(revision=revision))

    def _rows(self, rename: StateRename, name: str) -> list[ColumnElement[bool]]:
        within = [_COLUMNS[kind] == outer for kind, outer in rename.place.items()]
        return [state.c.project == self.project, _COLUMNS[rename.kind] == name, *within]


class StoredOwner:
    """Translates between the names that a caller uses for an owner's state and those under which it is stored.

    A revision's names are followed through the later renames. The files' names (`revision` None) are followed through
    the renames since a run `started`, and back through those that wait to be published.
    """

    def __init__(
        self, log: RenameLog, owner: StateOwner, revision: int | None, started: datetime | None = None
    ) -> None:
        self._given = owner
        self._is_from_files = revision is None
        self._later = log.since(revision, started)
        self._waiting = log.registered() if revision is None else []
        key = self._key("")
        self.owner = key.owner._replace(environment=owner.environment) if key[0] == owner[0].casefold() else key.owner

    def stored(self, value: StateValue) -> StateValue:
        return value._replace(owner=self.owner, name=self._key(value.name).variable)

    def as_given(self, rows: list[StateValue]) -> list[StateValue]:
        """Return the stored owner's rows under the caller's names."""
        if not (self._later or self._waiting):
            return rows
        by_name = {row.name: row for row in rows}
        renamed = (
            name for each in (*self._later, *self._waiting) if each.kind == VARIABLE for name in (each.old, each.new)
        )
        found = ((name, by_name.get(self._key(name).variable)) for name in sorted({*by_name, *renamed}))
        return [row._replace(owner=self._given, name=name) for name, row in found if row]

    def _key(self, name: str) -> StateKey:
        key = StateKey.of(self._given, name)
        for rename in self._later:
            # The files had the new name before it was published.
            if not (self._is_from_files and rename.name_in(key) == rename.new):
                key = after_renames(key, [rename])
        return before_renames(key, self._waiting)
