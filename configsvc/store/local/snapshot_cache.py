"""Open revisions as Snapshots, through a cache of limited size.

A new Snapshot is derived from the nearest cached one, so its cost depends only on what differs between them.

Threads share a Snapshot. Its documents are all in memory and it only ever adds what it has parsed, so at worst two
threads parse one document twice.
"""

from functools import partial
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached

from configsvc.db.history import History
from configsvc.documents.contents import PARTIAL, InMemory
from configsvc.documents.snapshot import Snapshot
from configsvc.model.access import Grant
from configsvc.model.revisions import Revision
from configsvc.store.local.revisions import find_revision
from configsvc.store.local.visibility import can_see, partial_marker, visible_content

_MAX_DOCUMENTS = 60_000
_MAX_REVISIONS = 16
_UNSCOPED = Grant(())


class RevisionSnapshot(NamedTuple):
    number: int
    snapshot: Snapshot


class _Key(NamedTuple):
    project: str
    scope: Grant
    number: int
    digest: str
    """After a restore, a number can mean another revision."""


class _Entry(NamedTuple):
    snapshot: Snapshot
    is_reparsed: bool
    """Its schemas differ from those of the Snapshot that it was derived from, so they share no parsed data."""

    def weight(self) -> int:
        documents = len(self.snapshot.contents) * (2 if self.is_reparsed else 1)
        return min(documents + _MAX_DOCUMENTS // _MAX_REVISIONS, _MAX_DOCUMENTS)


EMPTY_REVISION = RevisionSnapshot(0, Snapshot(InMemory({})))
_CACHE: LRUCache[_Key, _Entry] = LRUCache(_MAX_DOCUMENTS, _Entry.weight)
_LOCK = Lock()


def open_revision(history: History, at: str | int, grant: Grant = _UNSCOPED) -> RevisionSnapshot:
    """Open the part of a revision that a grant may see. The number 0 is the empty revision before the first."""
    if at == 0:
        return EMPTY_REVISION
    revision = find_revision(history, str(at))
    secrets = _secrets(history, revision if at == "head" else history.head())
    key = _Key(history.project, grant._replace(roles=()), revision.number, revision.digest)
    with _LOCK:
        if (entry := _CACHE.get(key)) and entry.snapshot.secrets == secrets:
            return RevisionSnapshot(key.number, entry.snapshot)
        others = (other for other in _CACHE if other[:2] == key[:2])
        nearest = min(others, key=lambda other: abs(other.number - key.number), default=None)
        entry = _CACHE[nearest] if nearest else None
    if nearest and entry and (stored := history.revision(nearest.number)) and stored.digest == nearest.digest:
        base, changes = entry.snapshot, _contents(history, grant, history.changes(nearest.number, key.number))
    else:
        marker = {PARTIAL: partial_marker(grant)} if grant.is_scoped else {}
        base, changes = EMPTY_REVISION.snapshot, _contents(history, grant, dict(history.tree(key.number))) | marker
    is_reparsed = base.secrets != secrets or any(path.startswith("schemas/") for path in changes)
    base = base if base.secrets == secrets else Snapshot(base.documents, secrets)
    made = _Entry(base.edited(changes), is_reparsed)
    with _LOCK:
        if not ((entry := _CACHE.get(key)) and entry.snapshot.secrets == secrets):
            entry = _CACHE[key] = made
        return RevisionSnapshot(key.number, entry.snapshot)


class RevisionWalker:
    """Steps from the head through many revisions, without evicting the cached ones that runners need."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._last: RevisionSnapshot | None = None

    def to(self, number: int) -> Snapshot:
        last = self._last or open_revision(self._history, "head")
        if number == 0:
            return EMPTY_REVISION.snapshot
        if number != last.number:
            changes = _contents(self._history, _UNSCOPED, self._history.changes(last.number, number))
            last = RevisionSnapshot(number, last.snapshot.edited(changes))
        self._last = last
        return last.snapshot


@cached(LRUCache(_MAX_REVISIONS), key=lambda history, head: (history.project, head), lock=Lock())
def _secrets(history: History, head: Revision | None) -> frozenset[str]:
    """Return the variables that any revision marks secret. They change only when the head does."""
    return history.secrets()


def _contents(history: History, grant: Grant, hashes: dict[str, str | None]) -> dict[str, bytes | None]:
    if grant.is_scoped:
        hashes = {path: digest for path, digest in hashes.items() if can_see(grant, path)}
    contents = history.contents(set(filter(None, hashes.values())))
    seen = partial(visible_content, grant) if grant.is_narrow else lambda _, content: content
    return {path: seen(path, contents[digest]) if digest else None for path, digest in hashes.items()}
