"""The PostgreSQL backend. libpq reads the URL, so its options, variables and password file all work.

The driver's messages can quote the URL or a row, so none of their text is passed on.
"""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psycopg
from psycopg import pq
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy import Connection, Table, create_engine, func, select
from sqlalchemy.dialects.postgresql import Insert, insert

from configsvc.db.errors import URL_FORMS, Failure, bad_url
from configsvc.db.hung_sessions import MonitoredConnection, ServerTransaction, SessionMonitor
from configsvc.db.pooling import apply_settings_on_begin
from configsvc.model.problems import Refusal

_MIGRATION_LOCK = int.from_bytes(b"ctxstore")
_SILENT_WRITER = "60s"
_WRITING = """
    SELECT set_config('idle_in_transaction_session_timeout', %s, true),
           set_config('synchronous_commit', regexp_replace(current_setting('synchronous_commit'), '^off$', 'on'), true)
"""

# By SQLSTATE, or by its class.
_BY_STATE = {
    "08": (Failure.UNREACHABLE, "the connection was lost"),
    "22P05": (Failure.OTHER, "its encoding lacks a character, and should be UTF8"),
    "23": (Failure.DAMAGED, "its rows contradict each other"),
    "25006": (Failure.DENIED, "it is read-only"),
    "25P03": (Failure.UNREACHABLE, "the server ended an idle session"),
    "3F000": (Failure.DENIED, "the user has no schema to create tables in"),
    "40": (Failure.LOCKED, "it conflicted with another transaction"),
    "42501": (Failure.DENIED, "the user lacks a privilege on its schema or tables"),
    "42703": (Failure.DAMAGED, "its tables are not those of a store"),
    "42P01": (Failure.DAMAGED, "its tables are not those of a store"),
    "42P07": (Failure.DAMAGED, "its tables are not those of a store"),
    "53": (Failure.UNREACHABLE, "the server is out of memory or connections"),
    "53100": (Failure.FULL, "the server's disk is full"),
    "55P03": (Failure.LOCKED, "another session held a lock for too long"),
    "57": (Failure.UNREACHABLE, "the server ended the session"),
    "57014": (Failure.LOCKED, "the server cancelled a statement"),
    "XX001": (Failure.DAMAGED, "the server found corrupt data"),
    "XX002": (Failure.DAMAGED, "the server found a corrupt index"),
}
# libpq gives no SQLSTATE for a failure to connect, and PgBouncer gives 08P01 for all of its own.
_BY_TEXT = (
    (r"no password supplied", Failure.LOGIN, "it asks for a password"),
    (r'authentication failed|role ".*" does not exist', Failure.LOGIN, "the user or the password is wrong"),
    (r"pg_hba\.conf", Failure.LOGIN, "pg_hba.conf does not let this user in from here"),
    (r"not permitted to log in", Failure.LOGIN, "the user may not log in"),
    (r"permission denied for database", Failure.DENIED, "the user may not connect to this database"),
    (r"in hot standby mode", Failure.UNREACHABLE, "the server is a standby, and the URL must name the primary"),
    (r"no such user", Failure.LOGIN, "the user or the password is wrong"),
    (r"unsupported startup parameter", Failure.SETTINGS, "its pooler does not accept `options` or PGOPTIONS"),
    (r"statement pooling", Failure.SETTINGS, "its pooler allows no transactions, and needs pool_mode = transaction"),
    (r'database ".*" does not exist|no such database', Failure.MISSING, "the server has no such database"),
    (r"certificate", Failure.SETTINGS, "a TLS certificate is missing or not trusted"),
    (r"does not support SSL", Failure.SETTINGS, "it asks for TLS, which the server does not offer"),
    (r"invalid .*(value|port|argument)|bad value|configuration parameter", Failure.SETTINGS, "an option is invalid"),
    (r"resolve host|translate host", Failure.UNREACHABLE, "the host name cannot be resolved"),
    (r"timeout|timed out", Failure.UNREACHABLE, "it did not answer in time"),
    (r"Connection refused|No such file", Failure.UNREACHABLE, "nothing is listening there"),
    (r"too many|slots are reserved|no more connections", Failure.UNREACHABLE, "it has too many connections"),
    (r"the database system is", Failure.UNREACHABLE, "the server is starting or stopping"),
    (r"terminating connection", *_BY_STATE["57"]),
    (r"closed the connection|connection has been closed|eof detected|(send|receive) data", *_BY_STATE["08"]),
)


class Postgresql:
    def __init__(self, address: str, timeout: float) -> None:
        """`address` is the URL after its `://`."""
        given = _options(address)
        self.name = _name(given)
        seconds = max(1, math.ceil(timeout))
        timeouts = {
            "connect_timeout": seconds,
            "keepalives_idle": seconds,
            "keepalives_interval": 1,
            "tcp_user_timeout": seconds * 1000,
        }
        # A standby that lags would give old values, and admit tokens that have been revoked.
        defaults = {"fallback_application_name": "configsvc", "target_session_attrs": "primary", **timeouts}
        self._options = {**defaults, **given, "client_encoding": "UTF8"}
        self._monitor = SessionMonitor(self._options, timeout)
        self.engine = create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            # Compare-and-swap must see the winner's row, whatever the server's default is.
            isolation_level="READ COMMITTED",
            pool_pre_ping=True,
            pool_timeout=timeout,
            hide_parameters=True,
            use_native_hstore=False,
        )
        apply_settings_on_begin(self.engine)

    def explain(self, failure: BaseException) -> Refusal | None:
        if not isinstance(failure, psycopg.Error):
            return None
        kind, cause = _kind_and_cause(failure, self._accepts_connections)
        return kind.of(self.name, cause)

    def insert(self, table: Table) -> Insert:
        return insert(table)

    def owns(self, path: Path) -> bool:
        return False

    def begin_writing(self, connection: Connection) -> None:
        """Limit idle time. A writer whose machine died would otherwise keep its row locks until TCP gives up."""
        connection.exec_driver_sql(_WRITING, (_SILENT_WRITER,))
        self.allow_slow_statements(connection)

    def begin_snapshot(self, connection: Connection) -> None:
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")

    def allow_slow_statements(self, connection: Connection) -> None:
        driver: Any = connection.connection.driver_connection
        # Behind a pooler, the process id that the connection was given at its start is not the backend's.
        found = connection.exec_driver_sql("SELECT now(), pg_backend_pid()").one()
        driver.allow_slow_statements(ServerTransaction(*found))

    def lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")

    def lock_tables(self, connection: Connection, tables: Sequence[Table]) -> None:
        connection.exec_driver_sql(f"LOCK TABLE {', '.join(table.name for table in tables)} IN EXCLUSIVE MODE")

    def load_rows(self, connection: Connection, table: Table, rows: list[tuple[Any, ...]]) -> None:
        names = ", ".join(f'"{column.name}"' for column in table.columns)
        driver: Any = connection.connection.driver_connection
        with driver.cursor() as cursor, cursor.copy(f"COPY {table.name} ({names}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def finish_loading(self, connection: Connection, tables: Sequence[Table]) -> None:
        for table in tables:
            if (serial := table.autoincrement_column) is not None:
                sequence = func.pg_get_serial_sequence(table.name, serial.name)
                connection.execute(select(func.setval(sequence, func.max(serial))))
            connection.exec_driver_sql(f"ANALYZE {table.name}")

    def _accepts_connections(self) -> bool:
        return pq.PGconn.ping(make_conninfo(**self._options).encode()) == pq.Ping.OK

    def _connect(self) -> MonitoredConnection:
        try:
            return self._monitor.connect()
        except UnicodeError:
            raise bad_url("has an invalid host name") from None


def _options(address: str) -> dict[str, Any]:
    options = None
    # With a bare @ or / in the password, libpq would take the rest of it for the host or the database.
    if not re.search("[@/].*@", address, re.DOTALL):
        with suppress(psycopg.Error, UnicodeError):
            options = conninfo_to_dict(f"postgresql://{address}")
    if options is None or not re.fullmatch("[0-9,]*", str(options.get("port", ""))):
        raise bad_url("cannot be read", f"{URL_FORMS} In a password, write @ as %40, / as %2F and % as %25.")
    return options


def _name(options: dict[str, Any]) -> str:
    database = f' "{options["dbname"]}"' if "dbname" in options else ""
    place = f" at {options['host']}" if "host" in options else ""
    port = f":{options['port']}" if place and "port" in options else ""
    return f"The PostgreSQL store{database}{place}{port}"


def _kind_and_cause(failure: psycopg.Error, is_up: Callable[[], bool]) -> tuple[Failure, str]:
    if (state := failure.sqlstate) and state != "08P01":
        other = Failure.OTHER, f"{type(failure).__name__} (SQLSTATE {state})"
        return _BY_STATE.get(state) or _BY_STATE.get(state[:2], other)
    for pattern, kind, cause in _BY_TEXT:
        if re.search(pattern, str(failure)):
            return kind, cause
    if not isinstance(failure, psycopg.OperationalError):
        return Failure.OTHER, type(failure).__name__
    # A server may speak another language, and one that is stopping also ends a login.
    if not state and failure.pgconn and (failure.pgconn.needs_password or failure.pgconn.used_password) and is_up():
        return Failure.LOGIN, "it did not accept this user and password for this database"
    return Failure.UNREACHABLE, "the connection failed or was lost"
