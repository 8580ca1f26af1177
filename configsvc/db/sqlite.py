"""The SQLite backend: one file, which only its owner can read, with one writer at a time.

A new store on a local disk gets a write-ahead log, so that readers never wait. That log needs memory that all
processes share, so a store on a network share is switched to a rollback journal, which needs only file locks.
"""

import errno
import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, QueuePool, Table, create_engine
from sqlalchemy.dialects.sqlite import Insert, insert

from configsvc.db.errors import Failure
from configsvc.db.network_shares import network_share
from configsvc.model.problems import Problem, Refusal

_NOT_A_BACKUP = "PRAGMA application_id = 0"
"""A backup that is written to as a store loses its mark, so that no later backup replaces it."""

_BY_CODE = {
    sqlite3.SQLITE_BUSY: (Failure.LOCKED, "another process held its lock for too long"),
    sqlite3.SQLITE_LOCKED: (Failure.LOCKED, "another process held its lock for too long"),
    sqlite3.SQLITE_PROTOCOL: (Failure.LOCKED, "another process held its lock for too long"),
    sqlite3.SQLITE_PERM: (Failure.DENIED, "the file may not be opened"),
    sqlite3.SQLITE_CANTOPEN: (Failure.DENIED, "the file, or the log beside it, may not be opened"),
    sqlite3.SQLITE_READONLY: (Failure.DENIED, "the file or its folder may not be written"),
    sqlite3.SQLITE_NOTADB: (Failure.DAMAGED, "the file is not a SQLite database"),
    sqlite3.SQLITE_CORRUPT: (Failure.DAMAGED, "the file is malformed"),
    sqlite3.SQLITE_CONSTRAINT: (Failure.DAMAGED, "its rows contradict each other"),
    sqlite3.SQLITE_ERROR: (Failure.DAMAGED, "its tables are not those of a store"),
    sqlite3.SQLITE_FULL: (Failure.FULL, "the disk is full"),
    sqlite3.SQLITE_IOERR: (Failure.OTHER, "the disk could not be read or written, and may be full"),
}
_BY_ERRNO = {
    errno.ENOENT: (Failure.MISSING, "its folder is missing"),
    errno.ENOTDIR: (Failure.MISSING, "its folder is missing"),
    errno.EACCES: (Failure.DENIED, "its folder may not be written"),
    errno.EPERM: (Failure.DENIED, "its folder may not be written"),
    errno.EROFS: (Failure.DENIED, "the disk is read-only"),
    errno.ENOSPC: (Failure.FULL, "the disk is full"),
    errno.EDQUOT: (Failure.FULL, "the disk quota is used up"),
}


class Sqlite:
    def __init__(self, path: Path, timeout: float, name: str | None = None, write_ahead: bool = True) -> None:
        self.name = name or f"The store {path}"
        self._path = Path(os.path.realpath(path))
        self._timeout = timeout
        self._share = network_share(self._path) if write_ahead else None
        self._is_ready_to_write = not write_ahead
        self.engine = create_engine(
            "sqlite://", creator=self._connect, poolclass=QueuePool, max_overflow=-1, hide_parameters=True
        )

    def explain(self, failure: BaseException) -> Refusal | None:
        if not isinstance(failure, sqlite3.Error):
            return None
        # Python's own errors, such as for text that is not UTF-8, have no code and quote the value.
        if not hasattr(failure, "sqlite_errorcode"):
            return Failure.DAMAGED.of(self.name, "a value cannot be read")
        kind, cause = _BY_CODE.get(failure.sqlite_errorcode & 0xFF, (Failure.OTHER, failure.sqlite_errorname))
        return kind.of(self.name, cause)

    def insert(self, table: Table) -> Insert:
        return insert(table)

    def owns(self, path: Path) -> bool:
        with suppress(OSError):
            if path.samefile(self._path):
                return True
        return os.path.realpath(path) in [f"{self._path}{suffix}" for suffix in ("", "-wal", "-shm", "-journal")]

    def begin_writing(self, connection: Connection) -> None:
        if not self._is_ready_to_write:
            self._prepare_to_write(connection.connection.cursor())
            self._is_ready_to_write = True
        # A transaction that starts as a reader fails at once, without waiting, if another writer got in first.
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def begin_snapshot(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    def allow_slow_statements(self, connection: Connection) -> None:
        """Do nothing, since SQLite's statements have no time limit."""

    def lock_schema(self, connection: Connection) -> None:
        """Do nothing, since a writer already locks the whole file."""

    def lock_tables(self, connection: Connection, tables: Sequence[Table]) -> None:
        """Do nothing, since a writer already locks the whole file."""

    def load_rows(self, connection: Connection, table: Table, rows: list[tuple[Any, ...]]) -> None:
        names = ", ".join(f'"{column.name}"' for column in table.columns)
        placeholders = ", ".join("?" * len(table.columns))
        connection.exec_driver_sql(f"INSERT INTO {table.name} ({names}) VALUES ({placeholders})", rows)

    def finish_loading(self, connection: Connection, tables: Sequence[Table]) -> None:
        """Do nothing, since SQLite keeps neither sequences nor statistics."""

    def _connect(self) -> sqlite3.Connection:
        if self._share and not self._share.has_locks:
            message = f"{self.name} is on a network share ({self._share.kind}) whose file locks SQLite cannot rely on."
            hint = (
                "Move the file, with any -wal file beside it, to a local disk and set "
                "CTX_DATABASE_URL=sqlite:////PATH/store.db. For several machines, use PostgreSQL."
            )
            raise Refusal(Problem("store-on-share", message, hint))
        self._create_privately()
        connection = sqlite3.connect(self._path, timeout=self._timeout, isolation_level=None, check_same_thread=False)
        try:
            if self._share:
                self._leave_write_ahead_log(connection)
            for setting in ("foreign_keys = ON", "synchronous = EXTRA", "fullfsync = ON"):
                connection.execute(f"PRAGMA {setting}")
        except BaseException:
            connection.close()
            raise
        return connection

    def _create_privately(self) -> None:
        """Create the file for its owner only. SQLite would follow the umask, and gives its logs the file's mode."""
        try:
            os.close(os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        except FileExistsError:
            if not self._path.is_file():
                raise Failure.MISSING.of(self.name, "that path is not a file") from None
        except OSError as failure:
            kind, cause = _BY_ERRNO.get(failure.errno or 0, (Failure.OTHER, str(failure.strerror)))
            raise kind.of(self.name, cause) from None

    def _prepare_to_write(self, cursor: Any) -> None:
        [(pages, mark)] = cursor.execute("SELECT * FROM pragma_page_count, pragma_application_id").fetchall()
        # An existing store without a log may be one that other machines use, although the disk is this machine's.
        if (mark or not pages) and not self._share:
            self._change_journal(cursor, "WAL")
        if mark:
            cursor.execute(_NOT_A_BACKUP)

    def _leave_write_ahead_log(self, connection: sqlite3.Connection) -> None:
        """Switch to a rollback journal. With an exclusive lock, SQLite checkpoints the log without shared memory."""
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        if self._change_journal(connection.cursor(), "") == "wal":
            connection.execute(_NOT_A_BACKUP)
            self._change_journal(connection.cursor(), "DELETE")
        connection.execute("PRAGMA locking_mode = NORMAL")
        connection.execute("PRAGMA schema_version").fetchall()  # The lock is released only at the next read.

    def _change_journal(self, cursor: Any, mode: str) -> str:
        """Set the journal mode, unless it is empty, and return the result. SQLite does not wait for this lock."""
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                return str(cursor.execute("PRAGMA journal_mode" + (mode and f" = {mode}")).fetchall()[0][0])
            except sqlite3.OperationalError as failure:
                if failure.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
            time.sleep(0.01)
