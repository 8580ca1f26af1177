"""Carry out a submitted form at most once, and only while a condition holds.

The submission is recorded in the same transaction as its first change. So the record exists exactly when the change
was made, whichever replica made it and whenever that replica stopped.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection, delete, select, update

from configsvc.db.tables import access, projects, submissions
from configsvc.db.transactions import Transactions


class AlreadySubmitted(Exception):
    """Another request has carried out this submission, so this one has changed nothing."""


class Outcome(NamedTuple):
    location: str | None
    """The page that shows the result. It is empty if there is none, and None until the first request has answered."""


class Submission(Transactions):
    """The transactions of one request that submits a form. It is not shared between requests."""

    def __init__(self, store: Transactions, project: str, id: str, now: datetime, life: timedelta) -> None:
        super().__init__(store.backend)
        self._store, self._project, self._id, self._now, self._life = store, project, id, now, life
        self._own = (submissions.c.project == project) & (submissions.c.id == id)
        self._locked: Connection | None = None
        self.check: Callable[[], None] | None = None
        """Raises if the form is out of date. It runs before the first change, while nobody else can make one."""
        self.has_acted = False

    def now(self) -> datetime:
        return self._store.now()

    def reading(self) -> AbstractContextManager[Connection]:  # type: ignore[override]
        # A check that took a second connection could wait for one that is held by a request waiting for its lock.
        return nullcontext(self._locked) if self._locked else self._store.reading()

    def snapshot(self, *, is_quick: bool = False) -> AbstractContextManager[Connection]:  # type: ignore[override]
        return nullcontext(self._locked) if self._locked else self._store.snapshot(is_quick=is_quick)

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._store.writing() as connection:
            if not self.has_acted:
                self._begin(connection)
            yield connection
        self.has_acted = True

    def finish(self, location: str) -> None:
        with self._store.writing() as connection:
            connection.execute(update(submissions).where(self._own).values(location=location))

    def outcome(self) -> Outcome | None:
        """Return the result of this submission, or None if no request has carried it out."""
        with self._store.reading() as connection:
            row = connection.execute(select(submissions.c.location).where(self._own)).first()
        return Outcome(row.location) if row else None

    def _begin(self, connection: Connection) -> None:
        if self.check is None:
            raise RuntimeError("A form must state what its page showed before it changes anything.")
        project = self._project
        # Revisions, requests and protections change under the first lock, and tokens and allowances under the second.
        connection.execute(update(projects).where(projects.c.name == project).values(head=projects.c.head))
        connection.execute(update(access).where(access.c.project == project).values(stamp=access.c.stamp))
        adding = self.backend.insert(submissions).on_conflict_do_nothing().returning(submissions.c.id)
        if not connection.scalar(adding, {"project": project, "id": self._id, "expires": self._now + self._life}):
            raise AlreadySubmitted
        connection.execute(
            delete(submissions).where(submissions.c.project == project, submissions.c.expires < self._now)
        )
        self._locked = connection
        try:
            self.check()
        finally:
            self._locked = None
