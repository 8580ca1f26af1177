"""Check a SQLite copy of a store for damage, in bounded memory."""

from collections import deque
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, TypeDecorator, func, literal, null, or_, select, union_all

from configsvc.db.queries import OPEN, anchor
from configsvc.db.tables import WRONG_TYPE, Compressed, Instant, blobs, documents, metadata, projects, revisions
from configsvc.model.revisions import changed_digest, content_hash, tree_digest

_STORAGE_CLASSES = {int: "integer", str: "text", bytes: "blob"}
_ALL_TIME = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
_ENDS, _STARTS, _IS_COMPLETE = range(3)
"""The events in a revision, in the order in which the integrity check replays them."""


def find_damage(connection: Connection) -> str | None:
    """Describe the first fault in a SQLite copy's pages, values, references, documents or trees. Rows are streamed."""
    try:
        return (
            _check_file(connection)
            or _check_values(connection)
            or _check_documents(connection)
            or _check_heads(connection)
            or _check_trees(connection)
        )
    except (TypeError, ValueError, OverflowError):
        return WRONG_TYPE


def _check_file(connection: Connection) -> str | None:
    if connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar() != "ok":
        return "the file is malformed"
    if connection.exec_driver_sql("PRAGMA foreign_key_check").first():
        return "a row refers to one that is missing"
    return None


def _check_values(connection: Connection) -> str | None:
    """Check that each value can be read as its column's type. SQLite lets any column hold any type."""
    for table in metadata.sorted_tables:
        if connection.scalar(select(literal(1)).select_from(table).where(or_(*map(_is_mistyped, table.c))).limit(1)):
            return WRONG_TYPE
        for column in table.c:
            if isinstance(column.type, Compressed) and table is not blobs:
                with connection.scalars(select(column)) as contents:
                    deque(contents, maxlen=0)  # Reading one verifies its checksum.
    return None


def _is_mistyped(column: Column[Any]) -> ColumnElement[bool]:
    stored = column.type.impl_instance if isinstance(column.type, TypeDecorator) else column.type
    is_mistyped = func.typeof(column).not_in([_STORAGE_CLASSES[stored.python_type], "null"])
    return is_mistyped | ~column.between(*_ALL_TIME) if isinstance(column.type, Instant) else is_mistyped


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
