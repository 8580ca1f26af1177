"""PostgreSQL connections that also work through a pooler such as PgBouncer in transaction mode.

There each transaction may get another server session, which other clients use too. So nothing is kept in a session:
settings last for one transaction, and no statement is prepared.
"""

import os
import re
import time
from collections.abc import Generator, Mapping, Sequence
from typing import Any, Self

import psycopg
from psycopg import pq, sql
from psycopg.waiting import Ready
from sqlalchemy import Connection, Engine, event

_SEARCH_PATH = re.compile(r"(?<!\S)(?:-c\s*|--)search[_-]path=((?:\\.|[^\s\\])*)", re.IGNORECASE)
_SCHEMA = re.compile(r'"((?:[^"]|"")+)"|([^,\s"]+)')


class PoolableConnection(psycopg.Connection[Any]):
    settings: str
    """The statements with which each transaction starts."""
    _timeout: float
    _last_answered: float
    """When the server last answered, on the monotonic clock."""

    @classmethod
    def open(cls, options: Mapping[str, Any], timeout: float) -> Self:
        """Connect with these libpq options. `timeout` limits each wait for a lock or for a pooler's server session."""
        startup = options.get("options", os.environ.get("PGOPTIONS", ""))
        # PgBouncer refuses a search path among the startup options, or is told to drop it, which selects other tables.
        arguments = {**options, "options": _SEARCH_PATH.sub("", startup).strip()} if startup else dict(options)
        # A prepared statement would also keep the plan that was made while the tables were small.
        connection = cls.connect(**arguments, prepare_threshold=None)
        connection._timeout, connection._last_answered = timeout, time.monotonic()
        connection.settings = f"SET LOCAL lock_timeout = {min(max(1, round(timeout * 1000)), 2**31 - 1)}"
        for path in _SEARCH_PATH.findall(startup)[-1:]:
            names = _SCHEMA.findall(re.sub(r"\\(.)", r"\1", path))
            schemas = [quoted.replace('""', '"') or bare.encode().lower().decode() for quoted, bare in names]
            listed = sql.SQL(", ").join(map(sql.Literal, schemas or [""]))
            connection.settings += f"; SET LOCAL search_path = {listed.as_string(connection)}"
        return connection

    def query_alone(self, query: str, parameters: Sequence[Any]) -> list[Any]:
        """Run one query with this connection's settings in one round trip. It needs autocommit mode."""
        cursor = psycopg.ClientCursor(self)
        cursor.execute(f"{self.settings}; {cursor.mogrify(query, parameters)}")
        while cursor.nextset():
            pass
        return cursor.fetchall()

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        """Limit how long the server may be silent. psycopg waits here for everything except connecting."""
        return super().wait(self._while_answering(gen), *arguments, **options)

    def _should_give_up(self, silent_since: float, is_starting: bool) -> bool:
        """Time out the start of a transaction, which a pooler with no free session never answers."""
        return is_starting and time.monotonic() - silent_since >= self._timeout

    def _while_answering(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        is_starting, silent_since = self.pgconn.transaction_status == pq.TransactionStatus.IDLE, time.monotonic()
        try:
            state = next(steps)
            while True:
                # psycopg resumes a waiting operation several times a second, with a false value if nothing has moved.
                if ready := (yield state):
                    silent_since = time.monotonic()
                    if ready & Ready.R:
                        self._last_answered = silent_since
                elif self._should_give_up(silent_since, is_starting):
                    break
                state = steps.send(ready)
        except StopIteration as finished:
            return finished.value
        self.pgconn.finish()
        raise psycopg.OperationalError("timeout while waiting for the server")


def apply_settings_on_begin(engine: Engine) -> Engine:
    """Start each transaction with its connection's settings. The engine must use PoolableConnection."""

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        driver: Any = connection.connection.driver_connection
        connection.exec_driver_sql(driver.settings, execution_options={"no_parameters": True})

    return engine
