"""The part of a revision that a caller may see, kept within bounds so that a page parses only what is new to it.

Threads share a Snapshot. Its documents are all in memory and it only ever adds what it has parsed, so at worst two
threads parse one document twice.
"""

from collections.abc import Hashable
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache
from fastapi import Request

from configsvc.model.access import Caller
from configsvc.model.documents import InMemory
from configsvc.model.revisions import Revision, Tree
from configsvc.model.snapshot import Snapshot
from configsvc.service.project import Project

_DOCUMENTS = 60_000
_REVISIONS = 16


class Seen(NamedTuple):
    number: int
    snapshot: Snapshot
    tree: Tree


_KEPT: LRUCache[tuple[Hashable, Hashable], Seen] = LRUCache(
    _DOCUMENTS, lambda kept: min(len(kept.tree) + _DOCUMENTS // _REVISIONS, _DOCUMENTS)
)
_LOCK = Lock()


def seen(request: Request, store: Project, caller: Caller, at: str = "head") -> Seen:
    """`at` is a revision, a tag or a time. The store checks the caller's permission each time."""
    revision = store.revision(at)
    whose = request.path_params["project"], caller.grant._replace(roles=())
    # After a restore, a number can mean another revision.
    key = whose, (revision.number, revision.digest)
    with _LOCK:
        if kept := _KEPT.get(key):
            return kept
        others = [_KEPT[other] for other in list(_KEPT) if other[0] == whose]
    loaded = _load(store, revision, min(others, key=lambda o: abs(o.number - revision.number), default=None))
    with _LOCK:
        return _KEPT.setdefault(key, loaded)


def _load(store: Project, revision: Revision, near: Seen | None) -> Seen:
    tree = store.tree(revision.number)
    known = {digest: near.snapshot.documents.read(path) for path, digest in near.tree.items()} if near else {}
    known |= store.contents(revision.number, set(tree.values()) - known.keys())
    snapshot = Snapshot(InMemory({path: known[digest] for path, digest in tree.items()}))
    if near:
        snapshot.borrow(near.snapshot, {path for path, _ in tree.items() ^ near.tree.items()})
    return Seen(revision.number, snapshot, tree)
