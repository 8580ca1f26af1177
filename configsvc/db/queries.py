"""What the queries on a history share."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from sqlalchemy import Connection, bindparam, select

from configsvc.db.errors import unknown_revision
from configsvc.db.tables import revisions
from configsvc.model.revisions import Revision

# Find the documents of one revision without reading those of the whole history.
# A document's row spans the revisions from its first to its last. No ordinary index finds the spans around a number, so
# each row is filed under an anchor: the number in its span that the highest power of two divides. Only 31 numbers can
# anchor a span around a given revision. This is the relational interval tree.

OPEN = 2**31 - 1
"""The last revision of a document that the head still has."""


def anchor(first: int, last: int) -> int:
    return last & -(1 << (((first - 1) ^ last).bit_length() - 1))


def anchors_around(number: int) -> list[int]:
    """The number and its ancestors in a binary search of all numbers."""
    lowest = (number & -number).bit_length() - 1
    return [(number >> bit | 1) << bit for bit in range(lowest, OPEN.bit_length())]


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
