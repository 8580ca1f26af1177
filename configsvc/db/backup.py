"""Back up a store to a file and restore it, atomically and in bounded memory, checking the copy's integrity.

A backup is a SQLite store with a mark in its header, so the migrations upgrade an old one like any other store.
"""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from sqlalchemy import ColumnElement, Connection, Table, column, func, literal, select, true, update

from configsvc.db.access import read_tokens, renew_stamp
from configsvc.db.audit import add_entries
from configsvc.db.database import Database
from configsvc.db.errors import Failure
from configsvc.db.integrity import find_damage
from configsvc.db.people import revoke_people
from configsvc.db.sqlite import Sqlite
from configsvc.db.tables import Compressed, access, metadata, projects, sign_ins, submissions, tokens
from configsvc.db.transactions import Transactions
from configsvc.db.trusts import delete_trust, read_trusts
from configsvc.model.access import AuditEntry
from configsvc.model.problems import Problem, Refusal

Progress: TypeAlias = Callable[[int, int], None]
"""Called with the number of rows copied so far and the total."""

_MARK = b"ctxB"
"""The SQLite application ID that identifies a backup."""


def backup(
    database: Database, path: Path, progress: Progress | None = None, project: str | None = None
) -> dict[str, int]:
    """Write a snapshot of one project or all to a file that only its owner can read, and return each project's head.

    It replaces only an earlier backup, and only after the new one has been checked.
    """
    store = database.transactions
    if store.backend.owns(path):
        raise Refusal(Problem("not-a-backup", f"{path} is the store itself.", "Name another file."))
    with _replacing(path) as staged, _open_copy(staged, path) as copy, copy.writing() as destination:
        destination.exec_driver_sql(f"PRAGMA application_id = {int.from_bytes(_MARK)}")
        with store.snapshot() as source:
            _copy(source, destination, store, copy, progress, project)
        with store.explaining():
            if damage := find_damage(destination):
                raise Failure.DAMAGED.of(store.backend.name, damage)
        heads = _heads(destination)
        if not heads and path.exists():
            message = f"{store.backend.name} holds no revisions, so the backup {path} was not replaced."
            raise Refusal(Problem("empty", message, "Check the store's URL."))
    return heads


def save_download(download: Callable[[BinaryIO], None], path: Path) -> dict[str, int]:
    """Save the backup that `download` writes, with the same guarantees as `backup`. Return each project's head."""
    with _replacing(path) as staged:
        with open(staged, "xb", opener=partial(os.open, mode=0o600)) as file:
            download(file)
            file.flush()
            os.fsync(file.fileno())
        try:
            if not _is_backup(staged):
                raise Refusal(Problem("not-a-backup", "What it sent is not a backup.", "Check CTX_URL."))
            with _open_checked(staged, path) as (_, source):
                return _heads(source)
        except Refusal as refusal:
            message = f"The server's backup fails its check, so {path} was not written."
            raise Refusal(Problem("bad-reply", message, "Try again."), *refusal.problems) from None


def restore(
    database: Database, path: Path, progress: Progress | None = None, revocation: AuditEntry | None = None
) -> dict[str, int]:
    """Check a backup, and copy it into an empty store. The file is not changed. Return each project's head.

    With `revocation`, everyone's access is revoked before a server can see it, and audited with that entry.
    """
    store = database.transactions
    with _refuse_os_errors("unreadable", f"{path} cannot be read", "Check its name and your access."):
        if store.backend.owns(path) or not _is_backup(path):
            raise Refusal(Problem("not-a-backup", f"{path} is not a backup.", "Name a file that `ctx backup` wrote."))
    with (
        _refuse_os_errors("unwritable", f"A working copy of {path} cannot be made", "Free some space, or set TMPDIR."),
        tempfile.TemporaryDirectory(prefix="ctx-restore-") as folder,
        _open_checked(Path(shutil.copyfile(path, Path(folder, "backup"))), path) as (copy, source),
        store.writing() as destination,
    ):
        store.backend.lock_tables(destination, metadata.sorted_tables)
        if any(destination.scalar(select(literal(1)).select_from(t).limit(1)) for t in metadata.sorted_tables):
            message = f"{store.backend.name} is not empty."
            raise Refusal(Problem("store-not-empty", message, "Restore into a new database or a new file."))
        _copy(source, destination, copy, store, progress)
        if revocation:
            _revoke_all(store, destination, revocation)
        store.backend.finish_loading(destination, metadata.sorted_tables)
        return _heads(destination)


def project_names(database: Database) -> list[str]:
    """List the projects, including those that have tokens, allowances or webhooks but no revision yet."""
    with database.transactions.reading() as connection:
        return sorted(connection.scalars(select(projects.c.name).union(select(access.c.project))))


def _revoke_all(store: Transactions, connection: Connection, entry: AuditEntry) -> None:
    for project in connection.scalars(select(access.c.project)).all():
        live = {key: t.name for key, t in read_tokens(connection, project).items() if t.state(entry.time) == "active"}
        for key in live:
            connection.execute(update(tokens).filter_by(project=project, hash=key).values(revoked=entry.time))
        revoke_people(connection, project, entry.time)
        add_entries(store.backend, connection, project, [entry._replace(detail={"name": n}) for n in live.values()])
        for trust in read_trusts(connection, project):
            delete_trust(connection, project, trust.name)
            removal = entry._replace(action="trust-remove", detail={"name": trust.name})
            add_entries(store.backend, connection, project, [removal])
        renew_stamp(connection, project)


def _copy(
    source: Connection,
    destination: Connection,
    origin: Transactions,
    target: Transactions,
    progress: Progress | None,
    project: str | None = None,
) -> None:
    """Copy the rows in batches. Both databases store a value in the same form, so none is converted."""

    def wanted(table: Table) -> ColumnElement[bool]:
        return true() if project is None else table.c["name" if table is projects else "project"] == project

    def batches() -> Generator[tuple[int, Table, list[tuple[Any, ...]]], None, None]:
        # Both sides may be SQLite, so a failure is attributed to the source here, before the destination sees it.
        with origin.explaining():
            # A sign-in may have been ended since the backup. Its submitted forms mean nothing without it.
            tables = [table for table in metadata.sorted_tables if table not in (sign_ins, submissions)]
            total = sum(
                source.execute(select(func.count()).select_from(table).where(wanted(table))).scalar_one()
                for table in tables
            )
            for table in tables:
                size = 32 if any(isinstance(each.type, Compressed) for each in table.columns) else 1000
                untyped: list[ColumnElement[Any]] = [column(each.name) for each in table.columns]
                stored = select(*untyped).select_from(table).where(wanted(table))
                with source.execute(stored.execution_options(yield_per=size)) as result:
                    for rows in result.partitions(size):
                        yield total, table, list(map(tuple, rows))

    done = 0
    with closing(batches()) as reading:
        for total, table, rows in reading:
            with target.explaining():
                target.backend.load_rows(destination, table, rows)
            done += len(rows)
            if progress:
                progress(done, total)


def _heads(connection: Connection) -> dict[str, int]:
    return dict(sorted((name, head) for name, head in connection.execute(select(projects.c.name, projects.c.head))))


def _open_copy(file: Path, shown: Path) -> closing[Transactions]:
    return closing(Transactions(Sqlite(file, timeout=0, name=f"The backup {shown}", write_ahead=False)))


@contextmanager
def _open_checked(file: Path, shown: Path) -> Iterator[tuple[Transactions, Connection]]:
    """Open a backup for reading, unless it is damaged. One of an earlier format is migrated in place."""
    with _open_copy(file, shown) as copy:
        # SQLite would read the missing end of a page as zeros. The header gives a page of 64 KiB as 1.
        with file.open("rb") as stream:
            page_size = int.from_bytes(stream.read(18)[16:])
        if file.stat().st_size % (page_size if page_size > 1 else 65536):
            raise Failure.DAMAGED.of(copy.backend.name, "the file is cut short")
        with copy.snapshot() as source:
            if damage := find_damage(source):
                raise Failure.DAMAGED.of(copy.backend.name, damage)
            yield copy, source


def _is_backup(path: Path) -> bool:
    if not stat.S_ISREG(path.stat().st_mode):
        return False
    with path.open("rb") as file:
        header = file.read(72)
    # A backup that was written to as a store has a write-ahead log, and holds history that nothing else does.
    has_log = header[18:20] != b"\1\1"
    return header.startswith(b"SQLite format 3\0") and header[68:72] == _MARK and not has_log


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Provide a path for a new backup, which takes the place of `path` only if the block succeeds."""
    hint = "Check its folder, your access and the free space."
    with _refuse_os_errors("unwritable", f"{path} cannot be written", hint):
        target = Path(os.path.realpath(path))
        _check_replaceable(target)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".ctx-", suffix=".tmp") as folder:
            staged = Path(folder, "backup")
            yield staged
            _check_replaceable(target)
            staged.replace(target)
        _sync_folder(target.parent)


def _check_replaceable(target: Path) -> None:
    if target.exists() and not _is_backup(target):
        message = f"{target} exists and is not a backup, so it was not replaced."
        raise Refusal(Problem("not-a-backup", message, "Name another file, or remove this one."))


def _sync_folder(folder: Path) -> None:
    """Make a rename durable. Windows cannot open a folder."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _refuse_os_errors(code: str, message: str, hint: str) -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        raise Refusal(Problem(code, f"{message}: {failure.strerror}.", hint)) from None
