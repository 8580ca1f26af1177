"""What a page shows of a comparison. Revisions never change, so the latest comparisons and their pages are kept."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from threading import Lock
from typing import Any, NamedTuple, TypeVar

from cachetools import LRUCache, cached
from fastapi import Request

from configsvc.commands.edit.promote import Copied
from configsvc.model.change_requests import ChangeRequest
from configsvc.model.definitions import Layer
from configsvc.model.diff import CHANGED, Change, Diff
from configsvc.model.revisions import Blamed, Published
from configsvc.review.diff.outline import Outline, outline, summary
from configsvc.review.diff.paging import Comparer
from configsvc.server.web.paging import Paged, paged
from configsvc.server.web.sessions import Session
from configsvc.store.local.revisions import SnapshotCache

_SUBJECTS_A_PAGE = 10
_CHANGES_A_PAGE = 200

Pairs = tuple[tuple[str, str], ...]


class Shown(NamedTuple):
    outline: Outline
    paging: Paged[object]
    version: str = ""
    """What the links to the other pages of an effect carry in the parameter `seen`."""
    is_restarted: bool = False
    """The effect has changed since the page that linked here."""


def compared(
    request: Request, old: SnapshotCache, new: SnapshotCache, pairs: Pairs | None, labels: tuple[str, str]
) -> Shown:
    """One page of the groups whose name holds the parameter `group`. None pairs each environment with itself."""
    names = old.snapshot.environment_names | new.snapshot.environment_names
    subjects, page_of = _comparison(old, new, pairs or tuple((name, name) for name in sorted(names.values())))
    wanted = request.query_params.get("group", "").strip()
    some = paged(request, narrowed(subjects, wanted), _SUBJECTS_A_PAGE)
    found = page_of(tuple(some.rows), some.number == 1 and not wanted)
    return Shown(outline(found, *labels), Paged(*some))


def narrowed(names: list[str], group: str) -> list[str]:
    """What the field Group leaves: the one of that name, or else all whose name holds it."""
    wanted = group.strip().casefold()
    return [name for name in names if name.casefold() == wanted] or [n for n in names if wanted in n.casefold()]


def effect(request: Request, diff: Diff, version: str = "") -> Shown:
    """One page of a change's effect, under a summary of all of it. The answer to a form has no further pages.

    If the pages that were read so far were of another version, it starts again at the first.
    """
    restart = request.query_params.get("seen", version) != version
    size = _CHANGES_A_PAGE if request.method == "GET" else len(diff.changes) + 1
    some = paged(request, diff.changes, size, restart)
    part = diff._replace(changes=tuple(some.rows), declarations=diff.declarations if some.number == 1 else ())
    references = sum(change.reference for change in diff.changes)
    whole = outline(part, "Before", "After")._replace(summary=summary(diff, between=False), references=references)
    return Shown(whole, Paged(*some), version, restart)


def only_follows(change: Change) -> bool:
    """Returns whether a value differs only through its inputs, and so has nothing of its own to promote.

    A customer or instance that one side lacks also has rows for what is computed from its overrides.
    """
    is_one_sided = change.kind != CHANGED and bool(change.customer or change.instance)
    return bool(change.via or (is_one_sided and change.origin and change.origin.layer <= Layer.GROUP))


@cached(LRUCache(6), key=lambda old, new, pairs: (old.snapshot, new.snapshot, pairs), lock=Lock())
def _comparison(
    old: SnapshotCache, new: SnapshotCache, pairs: Pairs
) -> tuple[list[str], Callable[[tuple[str, ...], bool], Diff]]:
    comparer = Comparer(old.snapshot, new.snapshot, list(pairs))

    @lru_cache(16)
    def page_of(subjects: tuple[str, ...], with_members: bool) -> Diff:
        found = comparer.page(subjects)
        return found._replace(declarations=(*comparer.members(), *found.declarations)) if with_members else found

    return comparer.subjects, page_of


# A preview, a review or a blame reads the whole project, so it is kept while all that it read stands.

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
