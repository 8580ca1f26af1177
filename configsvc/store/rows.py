"""What the queries on a history share."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from sqlalchemy import Connection, bindparam, select

from configsvc.model.revisions import Revision
from configsvc.store.failures import unknown_revision
from configsvc.store.spans import OPEN
from configsvc.store.tables import revisions

T = TypeVar("T")

REVISIONS = select(*(revisions.c[field] for field in Revision._fields)).where(
    revisions.c.project == bindparam("project")
)
_BY_NUMBER = REVISIONS.where(revisions.c.number == bindparam("number"))


def batches(items: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    """A statement can have only so many parameters."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def find_revision(connection: Connection, project: str, number: int) -> Revision | None:
    if not 0 < number < OPEN:
        return None
    row = connection.execute(_BY_NUMBER, {"project": project, "number": number}).first()
    return Revision(*row) if row else None


def require_revision(connection: Connection, project: str, number: int) -> Revision:
    if found := find_revision(connection, project, number):
        return found
    raise unknown_revision(number)


def find_revisions(connection: Connection, project: str, numbers: Iterable[int]) -> dict[int, Revision]:
    return {
        row.number: Revision(*row)
        for batch in batches(numbers)
        for row in connection.execute(REVISIONS.where(revisions.c.number.in_(batch)), {"project": project})
    }
