"""A preview or a review validates and compares the whole project, so it is kept while all that it read stands."""

from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any, TypeVar

from cachetools import LRUCache

from configsvc.model.requests import ChangeRequest
from configsvc.model.revisions import Published
from configsvc.server.web.sessions import Session

Review = TypeVar("Review", bound=ChangeRequest | Published | None)

_ROWS = 200_000
_ROWS_AT_LEAST = 2_000


def _weight(review: ChangeRequest | Published | None) -> int:
    return min(_ROWS_AT_LEAST + (len(review.diff.changes) if review else 0), _ROWS)


_KEPT: LRUCache[Hashable, Any] = LRUCache(_ROWS, _weight)
_LOCK = Lock()


def kept(signed: Session, question: Hashable, review: Callable[[], Review]) -> Review:
    """For this caller, head and protections. A refusal is not kept."""
    key = signed.name, signed.caller, signed.project.head(), *signed.project.changes.protections(), question
    with _LOCK:
        if key in _KEPT:
            known: Review = _KEPT[key]
            return known
    found = review()
    with _LOCK:
        _KEPT[key] = found
    return found
