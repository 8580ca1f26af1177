"""Check that a SQLite copy of a store is whole: its pages, its references, each document and each revision's tree."""

from sqlalchemy import Connection, func, literal, null, select, union_all

from configsvc.model.revisions import changed_digest, content_hash, tree_digest
from configsvc.store.spans import OPEN, anchor
from configsvc.store.tables import blobs, documents, projects, revisions

_ENDS, _STARTS, _IS_COMPLETE = range(3)


def find_damage(connection: Connection) -> str | None:
    """The first thing that is wrong. Rows are read one at a time."""
    try:
        return _in_file(connection) or _in_documents(connection) or _in_heads(connection) or _in_trees(connection)
    except (TypeError, ValueError, OverflowError):
        # SQLite lets any column hold any type.
        return "a value is not of its column's type"


def _in_file(connection: Connection) -> str | None:
    if connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar() != "ok":
        return "the file is malformed"
    if connection.exec_driver_sql("PRAGMA foreign_key_check").first():
        return "a row refers to one that is missing"
    return None


def _in_documents(connection: Connection) -> str | None:
    with connection.execute(select(blobs.c.hash, blobs.c.content)) as rows:
        if any(content_hash(content) != expected for expected, content in rows):
            return "a document does not match its hash"
    with connection.execute(select(documents.c.first_revision, documents.c.last_revision, documents.c.anchor)) as rows:
        if any(anchor(first, last) != filed for first, last, filed in rows):
            return "a document is filed under the wrong revisions"
    return None


def _in_heads(connection: Connection) -> str | None:
    query = (
        select(projects.c.head, func.count(revisions.c.number), func.max(revisions.c.number))
        .select_from(projects.outerjoin(revisions))
        .group_by(projects.c.name)
    )
    if any(not head == count == highest for head, count, highest in connection.execute(query).all()):
        return "a revision is missing"
    return None


def _in_trees(connection: Connection) -> str | None:
    """Replays each project's changes, and compares the digest after each revision."""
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
