"""Back up a store to a file and restore it, atomically and in bounded memory, checking the copy's integrity.

A backup is a SQLite store with a mark in its header, so the migrations upgrade an old one like any other store.
"""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from sqlalchemy import ColumnElement, Connection, Table, func, insert, literal, null, select, true, union_all, update

from configsvc.db.access import read_tokens, renew_stamp
from configsvc.db.audit import add_entries
from configsvc.db.database import Database
from configsvc.db.errors import Failure
from configsvc.db.people import revoke_people
from configsvc.db.queries import OPEN, anchor
from configsvc.db.sqlite import Sqlite
from configsvc.db.tables import (
    Compressed,
    access,
    blobs,
    documents,
    metadata,
    projects,
    revisions,
    sign_ins,
    submissions,
    tokens,
)
from configsvc.db.transactions import Transactions
from configsvc.model.access import AuditEntry
from configsvc.model.problems import Problem, Refusal
from configsvc.model.revisions import changed_digest, content_hash, tree_digest

Progress: TypeAlias = Callable[[int, int], None]
"""Called with the number of rows copied so far and the total."""

_MARK = b"ctxB"
"""The SQLite application ID that identifies a backup."""
_ENDS, _STARTS, _IS_COMPLETE = range(3)
"""The events in a revision, in the order in which the integrity check replays them."""


def backup(
    database: Database, path: Path, progress: Progress | None = None, project: str | None = None
) -> dict[str, int]:
    """Write a snapshot of one project or all to a file that only its owner can read, and return each project's head.

    It replaces only an earlier backup, and only after the new one has been checked.
    """
    store = database.transactions
    with _refuse_os_errors(
        "unwritable", f"{path} cannot be written", "Check its folder, your access and the free space."
    ):
        target = Path(os.path.realpath(path))
        _check_replaceable(store, target)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".ctx-", suffix=".tmp") as folder:
            staged = Path(folder, "backup")
            with _open_copy(staged, path) as copy, store.snapshot() as source, copy.writing() as destination:
                destination.exec_driver_sql(f"PRAGMA application_id = {int.from_bytes(_MARK)}")
                _copy(source, destination, store, progress, project)
                if damage := _find_damage(destination):
                    raise Failure.DAMAGED.of(store.backend.name, damage)
                heads = _heads(destination)
            _check_replaceable(store, target)
            if not heads and target.exists():
                message = f"{store.backend.name} holds no revisions, so the backup {path} was not replaced."
                raise Refusal(Problem("empty", message, "Check the store's URL."))
            staged.replace(target)
        _sync_folder(target.parent)
    return heads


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
        _open_copy(Path(shutil.copyfile(path, Path(folder, "backup"))), path) as copy,
        copy.snapshot() as source,
    ):
        if damage := _find_damage(source):
            raise Failure.DAMAGED.of(copy.backend.name, damage)
        with store.writing() as destination:
            store.backend.lock_tables(destination, metadata.sorted_tables)
            if any(destination.scalar(select(literal(1)).select_from(t).limit(1)) for t in metadata.sorted_tables):
                message = f"{store.backend.name} is not empty."
                raise Refusal(Problem("store-not-empty", message, "Restore into a new database or a new file."))
            _copy(source, destination, copy, progress)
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
        renew_stamp(connection, project)


def _copy(
    source: Connection,
    destination: Connection,
    origin: Transactions,
    progress: Progress | None,
    project: str | None = None,
) -> None:
    def wanted(table: Table) -> ColumnElement[bool]:
        return true() if project is None else table.c["name" if table is projects else "project"] == project

    def batches() -> Generator[tuple[int, Table, list[dict[str, Any]]], None, None]:
        # Both sides may be SQLite, so a failure is attributed to the source here, before the destination sees it.
        with origin.explaining():
            # A sign-in may have been ended since the backup. Its submitted forms mean nothing without it.
            tables = [table for table in metadata.sorted_tables if table not in (sign_ins, submissions)]
            total = sum(
                source.execute(select(func.count()).select_from(table).where(wanted(table))).scalar_one()
                for table in tables
            )
            for table in tables:
                size = 32 if any(isinstance(column.type, Compressed) for column in table.columns) else 1000
                with source.execute(select(table).where(wanted(table)).execution_options(yield_per=size)) as result:
                    for rows in result.mappings().partitions(size):
                        yield total, table, [dict(row) for row in rows]

    done = 0
    with closing(batches()) as reading:
        for total, table, rows in reading:
            destination.execute(insert(table), rows)
            done += len(rows)
            if progress:
                progress(done, total)


def _find_damage(connection: Connection) -> str | None:
    """Describe the first fault in a SQLite copy's pages, references, documents or trees. Rows are streamed."""
    try:
        return (
            _check_file(connection)
            or _check_documents(connection)
            or _check_heads(connection)
            or _check_trees(connection)
        )
    except (TypeError, ValueError, OverflowError):
        # SQLite lets any column hold any type.
        return "a value is not of its column's type"


def _check_file(connection: Connection) -> str | None:
    if connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar() != "ok":
        return "the file is malformed"
    if connection.exec_driver_sql("PRAGMA foreign_key_check").first():
        return "a row refers to one that is missing"
    return None


def _check_documents(connection: Connection) -> str | None:
    with connection.execute(select(blobs.c.hash, blobs.c.content)) as rows:
        if any(content_hash(content) != expected for expected, content in rows):
            return "a document does not match its hash"
    with connection.execute(select(documents.c.first_revision, documents.c.last_revision, documents.c.anchor)) as rows:
        if any(anchor(first, last) != stored for first, last, stored in rows):
            return "a document is indexed under the wrong revisions"
    return None


def _check_heads(connection: Connection) -> str | None:
    query = (
        select(projects.c.head, func.count(revisions.c.number), func.max(revisions.c.number))
        .select_from(projects.outerjoin(revisions))
        .group_by(projects.c.name)
    )
    if any(not head == count == highest for head, count, highest in connection.execute(query).all()):
        return "a revision is missing"
    return None


def _check_trees(connection: Connection) -> str | None:
    """Replay each project's changes, and compare the digest after each revision."""
    row = documents.c
    events = union_all(
        select(row.project, row.first_revision.label("number"), literal(_STARTS).label("kind"), row.path, row.hash),
        select(row.project, row.last_revision + 1, literal(_ENDS), row.path, row.hash).where(row.last_revision < OPEN),
        select(revisions.c.project, revisions.c.number, literal(_IS_COMPLETE), null(), revisions.c.digest),
    ).order_by("project", "number", "kind")
    current, digest = None, ""
    with connection.execute(events) as rows:
        for project, number, kind, path, found in rows:
            if project != current:
                current, digest = project, tree_digest({})
            if kind == _ENDS:
                digest = changed_digest(digest, {path: found}, {})
            elif kind == _STARTS:
                digest = changed_digest(digest, {}, {path: found})
            elif found != digest:
                return f'revision {number} of project "{project}" does not match its digest'
    return None


def _heads(connection: Connection) -> dict[str, int]:
    return dict(sorted((name, head) for name, head in connection.execute(select(projects.c.name, projects.c.head))))


def _open_copy(file: Path, shown: Path) -> closing[Transactions]:
    return closing(Transactions(Sqlite(file, timeout=0, name=f"The backup {shown}", write_ahead=False)))


def _is_backup(path: Path) -> bool:
    if not stat.S_ISREG(path.stat().st_mode):
        return False
    with path.open("rb") as file:
        header = file.read(72)
    # A backup that was written to as a store has a write-ahead log, and holds history that nothing else does.
    has_log = header[18:20] != b"\1\1"
    return header.startswith(b"SQLite format 3\0") and header[68:72] == _MARK and not has_log


def _check_replaceable(store: Transactions, target: Path) -> None:
    if store.backend.owns(target):
        raise Refusal(Problem("not-a-backup", f"{target} is the store itself.", "Name another file."))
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
