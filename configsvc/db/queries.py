"""Helpers that the history queries share: batching, looking up revisions, and the index of documents by revision.

A document's row spans the revisions from its first to its last. No ordinary index finds the spans that contain a
number, so each row is indexed by an anchor: the number in its span that the highest power of two divides. Only 31
numbers can anchor a span that contains a given revision, so finding its documents does not read the whole history.
This technique is called a relational interval tree.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from sqlalchemy import Connection, bindparam, select

from configsvc.db.errors import unknown_revision
from configsvc.db.tables import revisions
from configsvc.model.revisions import Revision

OPEN = 2**31 - 1
"""The last revision of a document that the head still has."""

T = TypeVar("T")

REVISIONS = select(*(revisions.c[field] for field in Revision._fields)).where(
    revisions.c.project == bindparam("project")
)
_BY_NUMBER = REVISIONS.where(revisions.c.number == bindparam("number"))


def anchor(first: int, last: int) -> int:
    return last & -(1 << (((first - 1) ^ last).bit_length() - 1))


def anchors_around(number: int) -> list[int]:
    """List the anchors of spans that can contain a number: itself and its ancestors in a binary search."""
    lowest = (number & -number).bit_length() - 1
    return [(number >> bit | 1) << bit for bit in range(lowest, OPEN.bit_length())]


def batches(items: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    """Split items into lists that stay within a statement's limit on parameters."""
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
