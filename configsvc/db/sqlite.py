"""A store in one SQLite file, which only its owner can read. Writers take turns.

A new store on a local disk gets a write-ahead log, so that readers wait for nobody. That log needs memory that all
processes share, so a store on a network share is switched to a rollback journal, which needs only file locks.
"""

import errno
import os
import re
import sqlite3
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from sqlalchemy import Connection, QueuePool, Table, create_engine
from sqlalchemy.dialects.sqlite import Insert, insert

from configsvc.db.errors import Failure
from configsvc.model.problems import Problem, Refusal

# Tell whether a file is on a network share, and whether other machines see the locks that are taken on it.

MOUNT_TABLE = Path("/proc/self/mounts")

_WITH_LOCKS = re.compile(
    r"nfs4?|cifs|smb3|smbfs|afpfs|afs|ceph|lustre|gpfs|gfs2|ocfs2|beegfs|9p|drvfs|virtiofs|fuse\.(glusterfs|ceph.*)"
)
_WITHOUT_LOCKS = re.compile(r"vboxsf|davfs|webdav|fuse\.(sshfs|rclone|s3fs|gcsfuse|blobfuse2?|gvfsd-fuse|vmhgfs-fuse)")
_LOCAL_LOCKS = {"nolock", "nolocks", "locallocks", "local_lock=all", "local_lock=posix", "nobrl", "localflock"}


class Share(NamedTuple):
    kind: str
    has_locks: bool


def network_share(path: PurePath) -> Share | None:
    """The path must be a real path. On Windows, that of a mapped drive starts with its server's name."""
    if re.match(r"\\\\(?![?.]\\(?!UNC\\))", path.drive, re.IGNORECASE):
        return Share("SMB", has_locks=True)
    holders = [mount for mount in _mounts() if path.is_relative_to(mount[0])]
    # Of two mounts at one place, the later hides the earlier.
    _, kind, options = max(reversed(holders), key=lambda mount: len(mount[0]), default=("", "", ""))
    if _WITH_LOCKS.fullmatch(kind):
        return Share(kind, _LOCAL_LOCKS.isdisjoint(re.split(", ?", options)))
    return Share(kind, has_locks=False) if _WITHOUT_LOCKS.fullmatch(kind) else None


def _mounts() -> list[tuple[str, str, str]]:
    """The place, type and options of each mount."""
    with suppress(OSError):
        if sys.platform == "darwin":
            import subprocess

            listed = subprocess.run(["/sbin/mount"], capture_output=True, text=True, errors="surrogateescape").stdout
            return re.findall(r"(?m)^.+? on (/.*) \((\w+)(.*)\)$", listed)
        rows = re.findall(r"(?m)^\S* (\S+) (\S+) (\S+)", MOUNT_TABLE.read_text(errors="surrogateescape"))
        return [(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), at), kind, how) for at, kind, how in rows]
    return []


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

    def lock_schema(self, connection: Connection) -> None:
        """A writer has the whole file."""

    def lock_tables(self, connection: Connection, tables: Sequence[Table]) -> None:
        """A writer has the whole file."""

    def finish_loading(self, connection: Connection, tables: Sequence[Table]) -> None:
        """SQLite keeps neither sequences nor statistics."""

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
        """SQLite would follow the umask. It gives its logs the mode of the file."""
        try:
            os.close(os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        except FileExistsError:
            if not self._path.is_file():
                raise Failure.MISSING.of(self.name, "what has that name is not a file") from None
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
        """With an exclusive lock, SQLite takes in what the log holds without using shared memory."""
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        if self._change_journal(connection.cursor(), "") == "wal":
            connection.execute(_NOT_A_BACKUP)
            self._change_journal(connection.cursor(), "DELETE")
        connection.execute("PRAGMA locking_mode = NORMAL")
        connection.execute("PRAGMA schema_version").fetchall()  # The lock is given up only at the next read.

    def _change_journal(self, cursor: Any, mode: str) -> str:
        """Gives the mode afterwards, and only asks if `mode` is empty. SQLite does not wait for the lock it needs."""
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                return str(cursor.execute("PRAGMA journal_mode" + (mode and f" = {mode}")).fetchall()[0][0])
            except sqlite3.OperationalError as failure:
                if failure.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
            time.sleep(0.01)
