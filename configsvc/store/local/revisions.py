"""Find a revision by what people call it."""

import re
from datetime import UTC, datetime
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached

from configsvc.db.history import History
from configsvc.documents.contents import PARTIAL, InMemory
from configsvc.documents.snapshot import Snapshot
from configsvc.model.access import Grant
from configsvc.model.dates import from_iso
from configsvc.model.problems import Problem, Refusal, suggest
from configsvc.model.revisions import Revision, nothing_published
from configsvc.store.local.visibility import partial_note, sees

_KEYWORDS = ("head", "draft", "published", "git", "file", "main", "master")


def find_revision(history: History, at: str) -> Revision:
    """By its number, a tag, an ISO 8601 time with its zone, or `head`."""
    head = history.head()
    if head is None:
        raise Refusal(nothing_published())
    if at in ("head", "published"):
        return head
    if re.fullmatch("[0-9]+", at):
        found = history.revision(int(at)) if len(at) < 10 else None
        message, hint = f"There is no revision {at}.", f"The revisions are 1 to {head.number}."
    elif len(at) <= 100 and (tag := history.tag(at)):
        return find_revision(history, str(tag.revision))
    elif moment := _moment(at):
        found = history.revision_at(moment)
        message, hint = f"Nothing was published by {at}.", "`ctx log` shows when each revision was."
    else:
        found, message = None, f'"{at}" is no revision, tag or time.'
        hint = f"A time is written 2026-12-30 03:00. Tags: {suggest(at, [tag.name for tag in history.tags()])}"
    if found is None:
        raise Refusal(Problem("unknown-revision", message, hint))
    return found


def check_tag_name(name: str) -> None:
    could_be_a_time = re.match(r"\d+$|\d{4}\D\d\d?\D\d\d?$|\d\d?\D\w+\D\d{4}$", name) or _moment(name)
    if name.lower() in _KEYWORDS:
        raise Refusal(Problem("bad-name", f'"{name}" is reserved, so no tag can have that name.', "Choose another."))
    if not re.fullmatch(r"\w[\w./+-]{0,99}", name) or could_be_a_time:
        hint = "Use up to 100 letters, digits and ._/+-, and nothing that reads as a number or a date: v1.2, say."
        raise Refusal(Problem("bad-name", f'"{name}" cannot be the name of a tag.', hint))


def _moment(text: str) -> datetime | None:
    try:
        moment = from_iso(text)
        return moment.astimezone(UTC) if moment.tzinfo else None
    except (ValueError, OverflowError):
        return None


# Revisions as Snapshots, kept within bounds. Each is made from the nearest one kept, and costs what differs.
# Threads share a Snapshot. Its documents are all in memory and it only ever adds what it has parsed, so at worst two
# threads parse one document twice.

_DOCUMENTS = 60_000
_REVISIONS = 16
_EVERYTHING = Grant(())


class SnapshotCache(NamedTuple):
    number: int
    snapshot: Snapshot


NOTHING = SnapshotCache(0, Snapshot(InMemory({})))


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


def opened(history: History, at: str | int, grant: Grant = _EVERYTHING) -> SnapshotCache:
    """What a scope takes in of a revision, a tag or a time. The number 0 is what there was before the first."""
    if at == 0:
        return NOTHING
    revision = find_revision(history, str(at))
    secrets = _secrets(history, revision if at == "head" else history.head())
    key = _Key(history.project, grant._replace(roles=()), revision.number, revision.digest)
    with _LOCK:
        if (kept := _KEPT.get(key)) and kept.snapshot.secrets == secrets:
            return SnapshotCache(key.number, kept.snapshot)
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
        return SnapshotCache(key.number, kept.snapshot)


@cached(LRUCache(_REVISIONS), key=lambda history, head: (history.project, head), lock=Lock())
def _secrets(history: History, head: Revision | None) -> frozenset[str]:
    """They change only with the head."""
    return history.secrets()


class Walk:
    """Steps from the head through many revisions, and pushes none out of those that are kept for runners."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._last: SnapshotCache | None = None

    def to(self, number: int) -> Snapshot:
        last = self._last or opened(self._history, "head")
        if number == 0:
            return NOTHING.snapshot
        if number != last.number:
            changes = _contents(self._history, _EVERYTHING, self._history.changes(last.number, number))
            last = SnapshotCache(number, last.snapshot.edited(changes))
        self._last = last
        return last.snapshot


def _contents(history: History, grant: Grant, hashes: dict[str, str | None]) -> dict[str, bytes | None]:
    if grant.is_scoped:
        hashes = {path: digest for path, digest in hashes.items() if sees(grant, path)}
    contents = history.contents(set(filter(None, hashes.values())))
    return {path: contents[digest] if digest else None for path, digest in hashes.items()}
