"""Read the columns and rows of a context table in a user's database. Names are quoted, and values are bound."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from configsvc.connections.connect import connected
from configsvc.connections.errors import Failure
from configsvc.model.encoding import decode
from configsvc.model.logins import Login
from configsvc.model.problems import BadValue, Problem, Refusal, Status, unknown

DEFAULT_TABLE = "talend_context"
_MAX_ROWS = 500_000
_WILDCARDS = ("*", "%")
_DENIED = ("1044", "1142", "1143", "1290", "42501", "25006")
_BUSY = ("1205", "1213", "2006", "2013", "55P03", "40P01")


class RowKey(NamedTuple):
    """Identifies a row by the context that it is for and its key. An empty part matches everything."""

    project: str
    job: str
    job_instance: str
    customer: str
    key: str

    @property
    def label(self) -> str | None:
        named = {"job": self.job, "instance": self.job_instance, "customer": self.customer}
        return ", ".join(f"{kind} {name}" for kind, name in named.items() if name) or None


@dataclass(frozen=True, repr=False, slots=True)
class Row:
    place: RowKey
    value: str | None
    identity: tuple[Any, ...]
    """The row's cells in the table's `identifying` columns."""


@contextmanager
def session(login: Login, seconds: float) -> Iterator[sa.Connection]:
    """Open a connection and turn every failure into a Refusal. The driver's text is dropped: it may quote a value."""
    try:
        with connected(login, seconds) as connection:
            yield connection
        return
    except (Failure, BadValue) as failure:
        problem = failure.problem
    except sa.exc.StatementError as error:
        code = error_code(error)
        if code in _DENIED:
            message = f"The database does not allow this user to do that (error {code})."
            hint = "Reading needs SELECT. A sync also needs INSERT, UPDATE and DELETE, and CREATE the first time."
            problem = Problem("table-denied", message, hint, status=Status.DENIED)
        elif code in _BUSY or getattr(error, "connection_invalidated", False):
            message = f"The table is locked, or the database stopped answering (error {code})."
            problem = Problem("table-busy", message, "Try again, or raise --timeout.", status=Status.UNREACHABLE)
        else:
            problem = Problem("table-failed", f"The database refused a statement (error {code}).", "See its log.")
    raise Refusal(problem)


def error_code(error: sa.exc.StatementError) -> str:
    first = next(iter(error.orig.args), None) if error.orig else None
    return str(first if isinstance(first, int) else getattr(error.orig, "sqlstate", None) or type(error.orig).__name__)


class ContextTable:
    def __init__(self, connection: sa.Connection, name: str) -> None:
        self.connection = connection
        self.table = _reflect(connection, name)
        self.columns: dict[str, sa.Column[Any]] = {}
        """The columns that ctx uses, by lower-case name."""
        for column in self.table.columns:
            role = column.name.lower()
            if role in (*RowKey._fields, "value") and self.columns.setdefault(role, column) is not column:
                raise Refusal(Problem("bad-table", f'{name} has two columns "{role}".', "Rename one of them."))
        for role in ("key", "value"):
            if role not in self.columns:
                hint = f"Its columns are {', '.join(column.name for column in self.table.columns)}."
                raise Refusal(Problem("bad-table", f'{name} has no column "{role}".', hint))
        naming = [column for role, column in self.columns.items() if role != "value"]
        self.identifying = list(self.table.primary_key) or naming
        self.is_mysql = connection.dialect.name == "mysql"
        self._caseless = self._caseless_columns()

    def rows(self, lock: bool = False) -> list[Row]:
        """Read all rows. With `lock`, nobody else can write to the table until the transaction ends."""
        columns = [*self.columns.values(), *self.identifying]
        query = sa.select(*(column.label(f"c{i}") for i, column in enumerate(columns))).limit(_MAX_ROWS + 1)
        if lock and self.is_mysql:
            query = query.with_for_update()
        elif lock and self.connection.dialect.name == "postgresql":
            quoted = self.connection.dialect.identifier_preparer.format_table(self.table)
            self.connection.exec_driver_sql(f"LOCK TABLE {quoted} IN SHARE ROW EXCLUSIVE MODE", ())
        records = self.connection.execute(query).all()
        if len(records) > _MAX_ROWS:
            raise Refusal(Problem("limit", f"The table is over the limit of {_MAX_ROWS:,} rows.", "Split it."))
        rows = []
        for record in records:
            cells = {
                role: _text(cell, column) for (role, column), cell in zip(self.columns.items(), record, strict=False)
            }
            names = ((cells.get(role) or "").strip() for role in RowKey._fields)
            place = RowKey(*("" if name in _WILDCARDS else name for name in names))
            rows.append(Row(place, cells["value"], tuple(record[len(cells) :])))
        return rows

    def stored_key(self, place: RowKey) -> RowKey:
        """Return the key with the parts emptied for which the table has no column."""
        return RowKey(*(name if role in self.columns else "" for role, name in zip(RowKey._fields, place, strict=True)))

    def normalize(self, role: str, name: str) -> str:
        """Return a name as the column's collation compares it in a job's query."""
        return name.casefold() if role in self._caseless else name

    def is_transactional(self) -> bool:
        if not self.is_mysql:
            return True
        query = (
            "SELECT e.transactions FROM information_schema.tables t JOIN information_schema.engines e USING (engine)"
            " WHERE t.table_schema = COALESCE(:schema, DATABASE()) AND t.table_name = :name"
        )
        return self._query_catalog(query) == ["YES"]

    def _caseless_columns(self) -> set[str]:
        query = (
            "SELECT column_name FROM information_schema.columns WHERE RIGHT(collation_name, 3) = '_ci'"
            " AND table_schema = COALESCE(:schema, DATABASE()) AND table_name = :name"
        )
        return {name.lower() for name in self._query_catalog(query)} if self.is_mysql else set()

    def _query_catalog(self, query: str) -> list[str]:
        return list(self.connection.scalars(sa.text(query), {"schema": self.table.schema, "name": self.table.name}))


def _reflect(connection: sa.Connection, name: str) -> sa.Table:
    inspector = sa.inspect(connection)
    schema, _, bare = name.partition(".") if "." in name else (None, "", name)
    if schema is not None and schema not in (schemas := inspector.get_schema_names()):
        raise Refusal(unknown("schema", schema, schemas, "in the database"))
    default = inspector.default_schema_name
    if connection.dialect.name == "postgresql":  # The inspector asked before the search path was set.
        default = connection.scalar(sa.select(sa.func.current_schema()))
    if schema is None and default is None:
        raise Refusal(Problem("bad-url", "The URL names no database, or no schema that exists.", "Add it to the URL."))
    known = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
    matches = [bare] if bare in known else [table for table in known if table.lower() == bare.lower()]
    if len(matches) != 1:
        raise Refusal(unknown("table", name, known, "that this user can see"))
    return sa.Table(matches[0], sa.MetaData(), schema=schema, autoload_with=connection, resolve_fks=False)


def _text(cell: Any, column: sa.Column[Any]) -> str | None:
    if isinstance(cell, str):
        return cell.rstrip(" ") if isinstance(column.type, sa.CHAR) else cell
    return None if cell is None else decode(cell) if isinstance(cell, bytes) else str(cell)
