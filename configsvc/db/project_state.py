"""Read a project's current head and access stamp, which a server checks for every request.

The reader keeps its own connection and uses the driver directly, since a pool would cost more than the query.
"""

import os
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

from configsvc.db.tables import access, projects, revisions
from configsvc.db.transactions import Transactions
from configsvc.model.problems import Refusal

_QUERY = (
    f"SELECT a.project, a.stamp, r.number, r.digest, r.time FROM {access.name} a"
    f" LEFT JOIN {projects.name} p ON p.name = a.project"
    f" LEFT JOIN {revisions.name} r ON r.project = p.name AND r.number = p.head"
    " WHERE a.project "
)


class StateRow(NamedTuple):
    """Identifies a project's state uniquely, even though revision numbers can be reused after a restore."""

    head: int
    """0 while nothing is published."""
    digest: str | None
    time: int | None
    """The head revision's time, as stored."""
    stamp: str


class StateReader:
    """Reads states, for one thread at a time. A project that never had a token or an allowance is left out."""

    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions
        self._is_local = transactions.backend.engine.dialect.name == "sqlite"
        self._cursor: Any = None
        self._file = ""
        self._inode = 0

    def read_nowait(self, names: Collection[str]) -> dict[str, StateRow] | None:
        """Read the states if a SQLite file can answer without blocking. Otherwise return None."""
        if self._is_local and self._cursor:
            try:
                return self._query(names)
            except Exception:
                self.close()
        return None

    def read(self, names: Collection[str]) -> dict[str, StateRow]:
        """Read the states, reconnecting if the connection was lost since the last read."""
        if self._cursor:
            with suppress(Exception):
                return self._query(names)
            self.close()
        try:
            with self._transactions.explaining():
                self._connect()
                found = self._query(names)
                if self._is_local:
                    self._cursor.execute("PRAGMA busy_timeout = 0")
                return found
        except (Refusal, OSError):
            self.close()
            raise

    def close(self) -> None:
        cursor, self._cursor = self._cursor, None
        if cursor:
            cursor.connection.close()

    def _query(self, names: Collection[str]) -> dict[str, StateRow]:
        if not self._is_local:
            rows = self._cursor.connection.query_alone(_QUERY + "= ANY(%s)", [list(names)])
        elif os.stat(self._file).st_ino == self._inode:
            rows = [row for name in names for row in self._cursor.execute(_QUERY + "= ?", (name,)).fetchall()]
        else:
            raise FileNotFoundError  # An open file that was replaced would keep returning its last state.
        return {name: StateRow(head or 0, digest, time, stamp) for name, stamp, head, digest, time in rows}

    def _connect(self) -> None:
        if self._is_local:
            self._transactions.close()  # The pool's connections may be to a file that was replaced.
        with self._transactions.reading():
            pooled = self._transactions.backend.engine.raw_connection()
        connection: Any = pooled.driver_connection
        pooled.detach()
        self._detached = pooled
        self._cursor = connection.cursor()
        if self._is_local:
            self._file = self._cursor.execute("PRAGMA database_list").fetchall()[0][2]
            self._inode = os.stat(self._file).st_ino
        else:
            connection.autocommit = True
