"""A preview, a review or a blame reads the whole project, so it is kept while all that it read stands."""

from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any, TypeVar

from cachetools import LRUCache

from configsvc.model.requests import ChangeRequest
from configsvc.model.revisions import Blamed, Published
from configsvc.sdk.promotion import Copied
from configsvc.server.web.sessions import Session

Answer = ChangeRequest | Published | Copied | list[Blamed] | None
Review = TypeVar("Review", bound=Answer)

_ROWS = 200_000
_ROWS_AT_LEAST = 2_000


def _weight(answer: Answer) -> int:
    if isinstance(answer, Copied):
        rows = len(answer.written) + len(answer.left)
    else:
        rows = len(answer.diff.changes if isinstance(answer, ChangeRequest | Published) else answer or ())
    return min(_ROWS_AT_LEAST + rows, _ROWS)


_KEPT: LRUCache[Hashable, Any] = LRUCache(_ROWS, _weight)
_LOCK = Lock()


def kept(signed: Session, question: Hashable, review: Callable[[], Review]) -> Review:
    """For this caller, their open requests, the head and the protections. A refusal is not kept."""
    changes = signed.project.changes
    key = signed.name, signed.caller, tuple(changes.own()), signed.project.head(), *changes.protections(), question
    with _LOCK:
        if key in _KEPT:
            known: Review = _KEPT[key]
            return known
    found = review()
    with _LOCK:
        _KEPT[key] = found
    return found
