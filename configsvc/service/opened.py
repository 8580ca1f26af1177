"""Revisions as Snapshots, kept within bounds. Each is made from the nearest one kept, and costs what differs.

Threads share a Snapshot. Its documents are all in memory and it only ever adds what it has parsed, so at worst two
threads parse one document twice.
"""

from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached

from configsvc.model.access import Grant
from configsvc.model.documents import PARTIAL, InMemory
from configsvc.model.revisions import Revision
from configsvc.model.snapshot import Snapshot
from configsvc.service.revisions import find_revision
from configsvc.service.visibility import partial_note, sees
from configsvc.store.history import History

_DOCUMENTS = 60_000
_REVISIONS = 16
_EVERYTHING = Grant(())


class Opened(NamedTuple):
    number: int
    snapshot: Snapshot


NOTHING = Opened(0, Snapshot(InMemory({})))


class _Key(NamedTuple):
    project: str
    scope: Grant
    number: int
    digest: str
    """After a restore, a number can mean another revision."""


class _Kept(NamedTuple):
    snapshot: Snapshot
    parses_anew: bool
    """It has other schemas than the one that it was made from, so they share nothing that is parsed."""

    def weight(self) -> int:
        documents = len(self.snapshot.contents) * (2 if self.parses_anew else 1)
        return min(documents + _DOCUMENTS // _REVISIONS, _DOCUMENTS)


_KEPT: LRUCache[_Key, _Kept] = LRUCache(_DOCUMENTS, _Kept.weight)
_LOCK = Lock()


def opened(history: History, at: str | int, grant: Grant = _EVERYTHING) -> Opened:
    """What a scope takes in of a revision, a tag or a time. The number 0 is what there was before the first."""
    if at == 0:
        return NOTHING
    revision = find_revision(history, str(at))
    secrets = _secrets(history, revision if at == "head" else history.head())
    key = _Key(history.project, grant._replace(roles=()), revision.number, revision.digest)
    with _LOCK:
        if (kept := _KEPT.get(key)) and kept.snapshot.secrets == secrets:
            return Opened(key.number, kept.snapshot)
        others = (other for other in _KEPT if other[:2] == key[:2])
        near = min(others, key=lambda other: abs(other.number - key.number), default=None)
        kept = _KEPT[near] if near else None
    if near and kept and (stored := history.revision(near.number)) and stored.digest == near.digest:
        base, changes = kept.snapshot, _contents(history, grant, history.changes(near.number, key.number))
    else:
        note = {PARTIAL: partial_note(grant)} if grant.is_scoped else {}
        base, changes = NOTHING.snapshot, _contents(history, grant, dict(history.tree(key.number))) | note
    parses_anew = base.secrets != secrets or any(path.startswith("schemas/") for path in changes)
    base = base if base.secrets == secrets else Snapshot(base.documents, secrets)
    made = _Kept(base.edited(changes), parses_anew)
    with _LOCK:
        if not ((kept := _KEPT.get(key)) and kept.snapshot.secrets == secrets):
            kept = _KEPT[key] = made
        return Opened(key.number, kept.snapshot)


@cached(LRUCache(_REVISIONS), key=lambda history, head: (history.project, head), lock=Lock())
def _secrets(history: History, head: Revision | None) -> frozenset[str]:
    """They change only with the head."""
    return history.secrets()


class Walk:
    """Steps from the head through many revisions, and pushes none out of those that are kept for runners."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._last: Opened | None = None

    def to(self, number: int) -> Snapshot:
        last = self._last or opened(self._history, "head")
        if number == 0:
            return NOTHING.snapshot
        if number != last.number:
            changes = _contents(self._history, _EVERYTHING, self._history.changes(last.number, number))
            last = Opened(number, last.snapshot.edited(changes))
        self._last = last
        return last.snapshot


def _contents(history: History, grant: Grant, hashes: dict[str, str | None]) -> dict[str, bytes | None]:
    if grant.is_scoped:
        hashes = {path: digest for path, digest in hashes.items() if sees(grant, path)}
    contents = history.contents(set(filter(None, hashes.values())))
    return {path: contents[digest] if digest else None for path, digest in hashes.items()}
