"""Cache previews, reviews and blames. Each reads the whole project, so it is reused until something it read changes."""

from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any, TypeVar

from cachetools import LRUCache

from configsvc.commands.promote import Copied
from configsvc.model.change_requests import ChangeRequest
from configsvc.model.revisions import Blamed, Published
from configsvc.server.web.sessions import Session

_Result = ChangeRequest | Published | Copied | list[Blamed] | None
_ResultT = TypeVar("_ResultT", bound=_Result)
_MAX_ROWS = 200_000
_ROWS_PER_ENTRY = 2_000


def _cache_size(result: _Result) -> int:
    if isinstance(result, Copied):
        rows = len(result.written) + len(result.skipped)
    else:
        rows = len(result.diff.changes if isinstance(result, ChangeRequest | Published) else result or ())
    return min(_ROWS_PER_ENTRY + rows, _MAX_ROWS)


_CACHE: LRUCache[Hashable, Any] = LRUCache(_MAX_ROWS, _cache_size)
_LOCK = Lock()


def cached_review(session: Session, request_key: Hashable, review: Callable[[], _ResultT]) -> _ResultT:
    """Return the cached result of `review`, or compute it. A refusal is not cached.

    The key includes the caller, their open requests, the head and the protections.
    """
    changes = session.project.changes
    key = (
        session.name,
        session.caller,
        tuple(changes.own_open_ids()),
        session.project.head(),
        *changes.protections(),
        request_key,
    )
    with _LOCK:
        if key in _CACHE:
            known: _ResultT = _CACHE[key]
            return known
    found = review()
    if isinstance(found, ChangeRequest | Published) and found.diff.rollouts:
        return found  # What it says of their stages depends on the time.
    with _LOCK:
        _CACHE[key] = found
    return found
