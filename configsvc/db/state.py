"""Store the values of jobs' state variables, one row for each change.

Rows are only added, and the oldest dropped. A reset is a row too, so a variable's version never goes back.
A value is kept as the JSON that the caller gives.
"""

import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, delete, func, insert, select

from configsvc.db.audit import add_entries
from configsvc.db.backend import Backend
from configsvc.db.state_renames import RenameLog, StoredOwner
from configsvc.db.tables import Damaged, state
from configsvc.db.transactions import Transactions
from configsvc.model.access import AuditEntry, Grant
from configsvc.model.state import KEPT_VALUES, StateOwner, StateQuery, StateValue
from configsvc.model.state_renames import StateRename

_VARIABLE = ("project", "folded_environment", "job", "instance", "customer", "name")
_PROJECT_LOCKS, _OWNER_LOCKS, _ROLLOUT_LOCKS = 0x63747801, 0x63747802, 0x63747803
"""The first halves of the keys of PostgreSQL's advisory locks."""

_later = state.alias("later")
_IS_NEWEST = state.c.version == (
    select(func.max(_later.c.version)).where(*(_later.c[name] == state.c[name] for name in _VARIABLE)).scalar_subquery()
)


def lock_project(connection: Connection, project: str) -> None:
    """Wait for every change to the project's state, and block new ones until this write transaction ends."""
    _lock(connection, func.pg_advisory_xact_lock, _PROJECT_LOCKS, project)


def lock_rollouts(connection: Connection, project: str) -> None:
    """Do the same for the project's rollouts. A transaction that takes both locks takes this one last."""
    _lock(connection, func.pg_advisory_xact_lock, _ROLLOUT_LOCKS, project)


def newest(connection: Connection, project: str, owner: StateOwner) -> list[StateValue]:
    """Return the newest row of each of an owner's variables."""
    query = select(state).where(*_of(project, owner), _IS_NEWEST).order_by(state.c.name)
    return list(map(_value, connection.execute(query)))


def append(connection: Connection, project: str, value: StateValue) -> None:
    """Add a variable's next version, and drop those that are too old to be kept."""
    row = value._asdict() | _key(project, value.owner) | {"environment": value.owner.environment}
    row |= {"value": None if value.is_reset else json.dumps(value.value, ensure_ascii=False)}
    connection.execute(insert(state), {column.name: row[column.name] for column in state.c})
    is_old = state.c.version <= value.version - KEPT_VALUES
    connection.execute(delete(state).where(*_of(project, value.owner), state.c.name == value.name, is_old))


class StateTransaction:
    """A write transaction in which nobody else changes one owner's state."""

    def __init__(self, backend: Backend, connection: Connection, project: str, names: StoredOwner) -> None:
        self.backend = backend
        self.connection = connection
        self._project = project
        self._names = names
        self._owner = names.owner

    def newest(self) -> dict[str, StateValue]:
        rows = self._names.as_given(newest(self.connection, self._project, self._owner))
        return {value.name: value for value in rows}

    def was_saved_by(self, run: str) -> bool:
        query = select(state.c.version).where(*_of(self._project, self._owner), state.c.run == run).limit(1)
        return self.connection.scalar(query) is not None

    def append(self, value: StateValue) -> None:
        append(self.connection, self._project, self._names.stored(value))

    def audit(self, entry: AuditEntry) -> None:
        add_entries(self.backend, self.connection, self._project, [entry])


class States:
    """A project's state. `revision` is the one whose names the caller uses, or None for those of the files."""

    def __init__(self, transactions: Transactions, project: str) -> None:
        self._transactions = transactions
        self._project = project

    def read(self, owner: StateOwner, revision: int | None) -> list[StateValue]:
        with self._transactions.snapshot(is_quick=True) as connection:
            names = StoredOwner(RenameLog(connection, self._project), owner, revision)
            return names.as_given(newest(connection, self._project, names.owner))

    def renames_since(self, revision: int | None, started: datetime | None) -> list[StateRename]:
        with self._transactions.snapshot(is_quick=True) as connection:
            return RenameLog(connection, self._project).since(revision, started)

    @contextmanager
    def writing(
        self, owner: StateOwner, revision: int | None, started: datetime | None = None
    ) -> Iterator[StateTransaction]:
        with self._transactions.writing() as connection:
            _lock(connection, func.pg_advisory_xact_lock_shared, _PROJECT_LOCKS, self._project)
            names = StoredOwner(RenameLog(connection, self._project), owner, revision, started)
            _lock(connection, func.pg_advisory_xact_lock, _OWNER_LOCKS, ascii(_key(self._project, names.owner)))
            yield StateTransaction(self._transactions.backend, connection, self._project, names)

    @contextmanager
    def finding(self, query: StateQuery, within: Grant) -> Iterator[Iterator[StateValue]]:
        """Stream the matching rows within a scope, without the query's limit. Each variable's come newest first."""
        found: Select[Any] = select(state).where(state.c.project == self._project)
        wanted: list[tuple[str, Sequence[str | None]]] = [
            ("folded_environment", [query.environment and query.environment.casefold()]),
            ("folded_environment", [name.casefold() for name in within.environments]),
            ("job", within.jobs),
            ("customer", within.customers),
            *((field, [getattr(query, field)]) for field in ("job", "instance", "customer", "name")),
        ]
        for column, names in wanted:
            if given := [name for name in names if name is not None]:
                found = found.where(state.c[column].in_(given))
        found = found if query.history else found.where(_IS_NEWEST)
        found = found.order_by(*(state.c[name] for name in _VARIABLE), state.c.version.desc())
        with (
            self._transactions.snapshot() as connection,
            connection.execute(found.execution_options(yield_per=200)) as rows,
        ):
            yield map(_value, rows)


def _lock(connection: Connection, function: Any, kind: int, name: str) -> None:
    if connection.dialect.name != "sqlite":  # SQLite has only one writer at a time.
        connection.execute(select(function(kind, zlib.crc32(ascii(name).encode()) >> 1)))


def _key(project: str, owner: StateOwner) -> dict[str, str]:
    names = project, owner.environment.casefold(), owner.job, owner.instance or "", owner.customer or ""
    return dict(zip(_VARIABLE, names, strict=False))


def _of(project: str, owner: StateOwner) -> list[ColumnElement[bool]]:
    return [state.c[column] == name for column, name in _key(project, owner).items()]


def _value(row: Row[Any]) -> StateValue:
    owner = StateOwner(row.environment, row.job, row.instance or None, row.customer or None)
    try:
        data = None if row.value is None else json.loads(row.value)
    except ValueError:
        raise Damaged("a job's state is not JSON") from None
    return StateValue(owner, row.name, row.version, data, row.value is None, row.time, row.actor, row.run)
