"""Store a project's protected environments and change requests. Writes take the same lock as publishing does."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, delete, func, insert, select, update

from configsvc.db.access import read_tokens
from configsvc.db.audit import add_entries
from configsvc.db.backend import Backend
from configsvc.db.commits import Writer
from configsvc.db.people import read_people
from configsvc.db.queries import batches
from configsvc.db.rollouts import RolloutLog
from configsvc.db.state import lock_project
from configsvc.db.state_renames import RenameLog
from configsvc.db.tables import access, projects, protections, request_documents, request_notes, requests
from configsvc.db.transactions import Transactions
from configsvc.model.access import AuditEntry, Grant, Person, Token
from configsvc.model.change_requests import MAX_REQUEST_ID, OPEN, ChangeRequest, Protection
from configsvc.model.revisions import Authorship, Revision, Touched


class Note(NamedTuple):
    """An approval if it has an effect, and otherwise a comment."""

    author: str
    time: datetime
    effect: str | None = None
    text: str = ""
    token_hash: str | None = None
    """Identifies the token that approved. It is empty for an approver without a token."""


class StoredRequest(NamedTuple):
    """A request as it was pushed, and what has happened to it since."""

    request: ChangeRequest
    parent: int
    source: str | None
    action: str
    effect: str
    reach: Grant
    """The environments, jobs and customers that it affects."""
    subjects: Mapping[str, list[str]]
    """By document, the variables that it changes. None are listed for a document that changes as a whole."""
    notes: tuple[Note, ...] = ()
    lapses: tuple[str | None, ...] = ()
    """For each approval, why it had lapsed when the request was last saved, or None if it counted."""


_REQUEST_COLUMNS = [name for name in ChangeRequest._fields if name in requests.c and name != "effect"]
_EXTRA_COLUMNS = ("parent", "source", "action", "effect")


class Reader:
    def __init__(self, connection: Connection, project: str) -> None:
        self._connection = connection
        self._project = project
        self.state_renames = RenameLog(connection, project)

    def protections(self) -> list[Protection]:
        query = select(*(protections.c[name] for name in Protection._fields)).where(self._in_project(protections))
        return sorted(Protection(*row) for row in self._connection.execute(query))

    def tokens(self) -> dict[str, Token]:
        return read_tokens(self._connection, self._project)

    def people(self) -> dict[str, Person]:
        return read_people(self._connection, self._project)

    def one(self, id: int) -> StoredRequest | None:
        return next(iter(self._find(requests.c.id == id)), None) if 0 < id <= MAX_REQUEST_ID else None

    def published_as(self, revision: int) -> StoredRequest | None:
        return next(iter(self._find(requests.c.revision == revision)), None)

    def open_by(self, author: str) -> list[StoredRequest]:
        return self._find(requests.c.state == OPEN, requests.c.author == author)

    def newest(self, state: str | None, below: int, limit: int) -> list[StoredRequest]:
        return self._find(requests.c.id < below, *([requests.c.state == state] if state else []), limit=limit)

    def documents(self, id: int) -> dict[str, bytes | None]:
        query = select(request_documents.c.path, request_documents.c.content)
        return dict(self._connection.execute(query.where(self._in_request(request_documents, id))).all())

    def _find(self, *conditions: ColumnElement[bool], limit: int | None = None) -> list[StoredRequest]:
        query = select(requests).where(self._in_project(requests), *conditions).order_by(requests.c.id.desc())
        rows = self._connection.execute(query.limit(limit)).mappings().all()
        notes: dict[int, list[Note]] = defaultdict(list)
        noted = select(request_notes).where(self._in_project(request_notes)).order_by(request_notes.c.number)
        for batch in batches(row["id"] for row in rows):
            for note in self._connection.execute(noted.where(request_notes.c.request.in_(batch))):
                notes[note.request].append(Note(note.author, note.time, note.effect, note.text, note.token_hash))
        return [_from_row(dict(row), notes[row["id"]]) for row in rows]

    def _in_project(self, table: Table) -> ColumnElement[bool]:
        return table.c.project == self._project

    def _in_request(self, table: Table, id: int) -> ColumnElement[bool]:
        return self._in_project(table) & (table.c.request == id)


class WriteTransaction(Reader):
    """A transaction during which nobody else can publish, protect an environment or change a request."""

    def __init__(self, backend: Backend, connection: Connection, project: str) -> None:
        super().__init__(connection, project)
        self._backend = backend
        self.rollouts = RolloutLog(backend, connection, project)
        locking = update(projects).where(projects.c.name == project).values(head=projects.c.head)
        self.head: int = connection.scalar(locking.returning(projects.c.head)) or 0

    def lock_access(self) -> None:
        """Make revocations wait until this transaction ends."""
        lock_project(self._connection, self._project)  # A run that saves state may renew the stamp under this lock.
        self._connection.execute(update(access).where(self._in_project(access)).values(stamp=access.c.stamp))

    def protect(self, environment: str, approvals: int) -> None:
        """Set the number of approvals required, keeping any existing `since`. 0 removes the protection."""
        key = {"project": self._project, "folded_environment": environment.casefold()}
        if not approvals:
            self._connection.execute(delete(protections).filter_by(**key))
            return
        terms = {"environment": environment, "approvals": approvals}
        first = self._backend.insert(protections).values(**key, **terms, since=self.head)
        self._connection.execute(first.on_conflict_do_update(index_elements=list(key), set_=terms))

    def add(self, stored: StoredRequest, changes: Mapping[str, bytes | None]) -> int:
        """Insert a request with its documents, and return its id."""
        id: int = (self._connection.scalar(select(func.max(requests.c.id)).where(self._in_project(requests))) or 0) + 1
        self._connection.execute(insert(requests), _to_row(stored) | {"project": self._project, "id": id})
        self.put_documents(id, changes)
        return id

    def save(self, stored: StoredRequest) -> None:
        """Update a request, except for its notes."""
        its_row = update(requests).where(self._in_project(requests), requests.c.id == stored.request.id)
        self._connection.execute(its_row.values(_to_row(stored)))

    def put_documents(self, id: int, changes: Mapping[str, bytes | None]) -> None:
        self._connection.execute(delete(request_documents).where(self._in_request(request_documents, id)))
        rows = ({"project": self._project, "request": id, "path": p, "content": c} for p, c in changes.items())
        for batch in batches(rows):
            self._connection.execute(insert(request_documents), batch)

    def note(self, stored: StoredRequest, note: Note) -> StoredRequest:
        """Add an approval or a comment. The request must have been read in this transaction."""
        key = {"project": self._project, "request": stored.request.id, "number": len(stored.notes)}
        self._connection.execute(insert(request_notes), key | note._asdict())
        return stored._replace(notes=(*stored.notes, note))

    def commit(
        self,
        changes: Mapping[str, bytes | None],
        authorship: Authorship,
        touched: Iterable[Touched],
        now: datetime,
        source: str | None,
        renamed: Iterable[tuple[str, str]],
    ) -> Revision | None:
        """Publish a revision. Return None after losing the race for a project's first, which has no row to lock."""
        writer = Writer(self._backend, self._connection, self._project)
        revision = writer.commit(self.head, changes, authorship, touched, now, source, renamed)
        self.head += bool(revision)
        return revision

    def audit(self, entries: Iterable[AuditEntry]) -> None:
        add_entries(self._backend, self._connection, self._project, entries)


class Requests:
    def __init__(self, transactions: Transactions, project: str) -> None:
        self._transactions = transactions
        self._project = project

    @contextmanager
    def reading(self) -> Iterator[Reader]:
        with self._transactions.snapshot() as connection:
            yield Reader(connection, self._project)

    @contextmanager
    def writing(self) -> Iterator[WriteTransaction]:
        with self._transactions.writing() as connection:
            yield WriteTransaction(self._transactions.backend, connection, self._project)


def _to_row(stored: StoredRequest) -> dict[str, Any]:
    extent: dict[str, Any] = {
        "protected": stored.request.environments,
        "reach": stored.reach,
        "subjects": stored.subjects,
    }
    extent["git_authors"] = stored.request.git_authors
    extent["lapses"] = [approval.cause for approval in stored.request.approvals]
    own = {name: getattr(stored, name) for name in _EXTRA_COLUMNS}
    return {name: getattr(stored.request, name) for name in _REQUEST_COLUMNS} | own | {"extent": json.dumps(extent)}


def _from_row(row: Mapping[str, Any], notes: list[Note]) -> StoredRequest:
    extent = json.loads(row["extent"])
    return StoredRequest(
        ChangeRequest(
            **{name: row[name] for name in _REQUEST_COLUMNS},
            environments=tuple(extent["protected"]),
            git_authors=tuple(extent.get("git_authors", ())),
        ),
        **{name: row[name] for name in _EXTRA_COLUMNS},
        reach=Grant(*map(tuple, extent["reach"])),
        subjects=extent["subjects"],
        notes=tuple(notes),
        lapses=tuple(extent.get("lapses", ())),
    )
