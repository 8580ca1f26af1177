"""Split a long list into pages, chosen by the request's `page` parameter."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from fastapi import Request

T = TypeVar("T")

_MAX_PAGE = 200


class Paged(NamedTuple, Generic[T]):
    rows: Sequence[T]
    number: int
    pages: int
    total: int
    skipped: int
    """The number of items on earlier pages."""


def paged(request: Request, items: Sequence[T], size: int = 50, restart: bool = False) -> Paged[T]:
    """Return the requested page, or the nearest one that exists: the list may have shrunk since the link was made."""
    requested, pages = request.query_params.get("page", ""), max(1, -(-len(items) // size))
    number = min(max(int(requested[:9]), 1), pages) if requested.isdecimal() and not restart else 1
    skipped = (number - 1) * size
    return Paged(items[skipped : skipped + size], number, pages, len(items), skipped)


class Newest(NamedTuple, Generic[T]):
    rows: Sequence[T]
    number: int
    has_older: bool
    is_deepest: bool


def newest(request: Request, find: Callable[[int], Sequence[T]], size: int = 50) -> Newest[T]:
    """Return the requested page of a list of unknown length. `find(n)` returns the list's first n items."""
    requested = request.query_params.get("page", "")
    number = min(max(int(requested[:9]), 1), _MAX_PAGE) if requested.isdecimal() else 1
    found = find(number * size + 1)
    listing = paged(request, found[: number * size], size)
    return Newest(listing.rows, listing.number, len(found) > number * size, number == _MAX_PAGE)
