"""One page of a long list, as the request's `page` parameter chooses it."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from fastapi import Request

T = TypeVar("T")


class Paged(NamedTuple, Generic[T]):
    rows: Sequence[T]
    number: int
    pages: int
    total: int


def paged(request: Request, items: Sequence[T], size: int = 50) -> Paged[T]:
    """A page that does not exist gives the nearest one: the list may have shrunk since the link was made."""
    asked, pages = request.query_params.get("page", ""), max(1, -(-len(items) // size))
    number = min(max(int(asked[:9]), 1), pages) if asked.isdecimal() else 1
    return Paged(items[(number - 1) * size : number * size], number, pages, len(items))
