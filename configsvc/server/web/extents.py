"""What each revision in the history's list touched. One may touch the whole project, so the answers are kept."""

from collections.abc import Hashable
from threading import Lock

from cachetools import LRUCache

from configsvc.model.revisions import Extent, Revision
from configsvc.server.web.sessions import Session

_GROUPS_NAMED = 4

_KEPT: LRUCache[Hashable, Extent] = LRUCache(5_000)
_LOCK = Lock()


def extents(signed: Session, environment: str | None, group: str | None, listed: list[Revision]) -> dict[int, Extent]:
    """By number, for revisions that the log has just given this caller under the same filter."""
    question = signed.name, signed.caller.grant._replace(roles=()), environment, group
    # After a restore, a number can mean another revision.
    keys = {revision.number: (question, revision.number, revision.digest, revision.time) for revision in listed}
    with _LOCK:
        found = {number: _KEPT[key] for number, key in keys.items() if key in _KEPT}
    if missing := keys.keys() - found.keys():
        found |= signed.project.extents(environment, group, missing, _GROUPS_NAMED)
        with _LOCK:
            _KEPT.update({keys[number]: found[number] for number in missing})
    return found
