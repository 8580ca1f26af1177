"""The one question that a server asks for every request: where do a project's head and access stand now?

It keeps a connection of its own and goes straight to the driver, since a pool would cost more than the query.
"""

import os
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, select, type_coerce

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
    """No two states share one, although a restore has revisions' numbers used again."""

    head: int
    """0 while nothing is published."""
    digest: str | None
    time: int | None
    """The head's, as it is stored."""
    stamp: str


def still_holds(transactions: Transactions, project: str, earlier: StateRow) -> bool:
    """Whether the head of that pulse is in the project's history now."""
    query = select(revisions.c.digest, type_coerce(revisions.c.time, BigInteger)).where(
        revisions.c.project == project, revisions.c.number == earlier.head
    )
    with transactions.reading() as connection:
        return tuple(connection.execute(query).first() or ()) == (earlier.digest, earlier.time)


class StateReader:
    """For one thread at a time. A project that never had a token or an allowance has no pulse."""

    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions
        self._is_local = transactions.backend.engine.dialect.name == "sqlite"
        self._cursor: Any = None
        self._file = ""
        self._inode = 0

    def at_once(self, names: Collection[str]) -> dict[str, StateRow] | None:
        """None unless a local file can tell without waiting."""
        if self._is_local and self._cursor:
            try:
                return self._ask(names)
            except Exception:
                self.close()
        return None

    def read(self, names: Collection[str]) -> dict[str, StateRow]:
        """A connection that has died since the last read is replaced."""
        if self._cursor:
            with suppress(Exception):
                return self._ask(names)
            self.close()
        try:
            with self._transactions.explaining():
                self._connect()
                found = self._ask(names)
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

    def _ask(self, names: Collection[str]) -> dict[str, StateRow]:
        if not self._is_local:
            rows = self._cursor.connection.query_alone(_QUERY + "= ANY(%s)", [list(names)])
        elif os.stat(self._file).st_ino == self._inode:
            rows = [row for name in names for row in self._cursor.execute(_QUERY + "= ?", (name,)).fetchall()]
        else:
            raise FileNotFoundError  # An open file that was replaced would go on giving its last state.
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
