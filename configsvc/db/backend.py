"""The interface that hides the differences between SQLite and PostgreSQL, and the choice of one from a URL."""

import re
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from sqlalchemy import Connection, Engine, Table

from configsvc.db.errors import bad_url
from configsvc.model.problems import Problem, Refusal

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql, sqlite


class Backend(Protocol):
    name: str
    """Names the store at the start of an error message. It contains no password."""
    engine: Engine

    def explain(self, failure: BaseException) -> Refusal | None:
        """Translate a driver's exception into a Refusal. Return None for any other exception."""

    def insert(self, table: Table) -> "sqlite.Insert | postgresql.Insert":
        """Return an INSERT that supports ON CONFLICT."""

    def owns(self, path: Path) -> bool:
        """Return whether the file is part of this database."""

    def begin_writing(self, connection: Connection) -> None: ...

    def begin_snapshot(self, connection: Connection) -> None:
        """Make the rest of the transaction see one consistent state of the database."""

    def allow_slow_statements(self, connection: Connection) -> None:
        """Let this transaction's statements outlast the timeout while the database works on them, as a write's may."""

    def lock_schema(self, connection: Connection) -> None:
        """Wait for any other migration, and block new ones until this write transaction ends."""

    def lock_tables(self, connection: Connection, tables: Sequence[Table]) -> None:
        """Block other writers until this write transaction ends."""

    def load_rows(self, connection: Connection, table: Table, rows: list[tuple[Any, ...]]) -> None:
        """Insert rows in bulk. Their values are in the order of the columns, and in their stored form."""

    def finish_loading(self, connection: Connection, tables: Sequence[Table]) -> None:
        """Make tables that were filled in bulk ready for use."""


def backend_for(url: str, timeout: float) -> Backend:
    """Return the backend for a URL, without connecting."""
    # The surrogates that are let through stand for the bytes of a file name that is not UTF-8.
    match = re.fullmatch(r"([A-Za-z][A-Za-z0-9+_]{0,30})://([^\0\ud800-\udc7f\udd00-\udfff]*)", url)
    if not match:
        raise bad_url("cannot be read")
    scheme, rest = match[1].lower(), match[2]
    if scheme in ("sqlite", "sqlite+pysqlite"):
        from configsvc.db.sqlite import Sqlite

        if not rest.startswith("/") or rest in ("/", "/:memory:"):
            raise bad_url("names no SQLite file")
        return Sqlite(Path(rest[1:]), timeout)
    if scheme in ("postgresql", "postgres", "postgresql+psycopg"):
        _require_psycopg()
        from configsvc.db.postgresql import Postgresql

        return Postgresql(rest, timeout)
    raise bad_url(f'is for "{scheme}", which is not supported')


def _require_psycopg() -> None:
    with suppress(ImportError):
        import_module("psycopg")
        return
    from configsvc.model.drivers import install_hint

    message = "A PostgreSQL store needs psycopg, which is not installed."
    raise Refusal(Problem("store-driver", message, install_hint("postgres")))
