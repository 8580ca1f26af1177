"""Split a comparison or a change's effect into pages. Revisions never change, so recent comparisons are cached."""

from collections.abc import Callable
from functools import lru_cache
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached
from fastapi import Request

from configsvc.model.definitions import Layer
from configsvc.model.diff import CHANGED, Change, Diff
from configsvc.review.diff.outline import Outline, outline, summary
from configsvc.review.diff.paging import Comparer
from configsvc.server.web.paging import Paged, paged
from configsvc.store.local.snapshot_cache import RevisionSnapshot

_SUBJECTS_PER_PAGE = 10
_CHANGES_PER_PAGE = 200

Pairs = tuple[tuple[str, str], ...]


class Shown(NamedTuple):
    outline: Outline
    paging: Paged[object]
    version: str = ""
    """Identifies this version of an effect. Links to its other pages send it in the parameter `seen`."""
    is_restarted: bool = False
    """Whether the effect has changed since the page that linked here was shown."""


def compared(
    request: Request, old: RevisionSnapshot, new: RevisionSnapshot, pairs: Pairs | None, labels: tuple[str, str]
) -> Shown:
    """Return one page of a comparison, filtered by `group`. Without `pairs`, each environment is paired with itself."""
    names = old.snapshot.environment_names | new.snapshot.environment_names
    subjects, page_of = _comparison(old, new, pairs or tuple((name, name) for name in sorted(names.values())))
    wanted = request.query_params.get("group", "").strip()
    listing = paged(request, filter_by_group(subjects, wanted), _SUBJECTS_PER_PAGE)
    found = page_of(tuple(listing.rows), listing.number == 1 and not wanted)
    return Shown(outline(found, *labels), Paged(*listing))


def filter_by_group(names: list[str], group: str) -> list[str]:
    """Apply the Group filter: return the name that matches exactly, or else all the names that contain the text."""
    wanted = group.strip().casefold()
    return [name for name in names if name.casefold() == wanted] or [n for n in names if wanted in n.casefold()]


def effect(request: Request, diff: Diff, version: str = "") -> Shown:
    """Return one page of a change's effect, with a summary of all of it. The response to a form is not paged.

    If the pages read so far were of another version, start again at the first page.
    """
    restart = request.query_params.get("seen", version) != version
    size = _CHANGES_PER_PAGE if request.method == "GET" else len(diff.changes) + 1
    listing = paged(request, diff.changes, size, restart)
    part = diff._replace(changes=tuple(listing.rows), declarations=diff.declarations if listing.number == 1 else ())
    references = sum(change.reference for change in diff.changes)
    whole = outline(part, "Before", "After")._replace(summary=summary(diff, between=False), references=references)
    return Shown(whole, Paged(*listing), version, restart)


def is_derived(change: Change) -> bool:
    """Return whether a value differs only through its inputs, and so has nothing of its own to promote.

    A customer or instance that one side lacks also has rows for what is computed from its overrides.
    """
    is_one_sided = change.kind != CHANGED and bool(change.customer or change.instance)
    return bool(change.via or (is_one_sided and change.origin and change.origin.layer <= Layer.GROUP))


@cached(LRUCache(6), key=lambda old, new, pairs: (old.snapshot, new.snapshot, pairs), lock=Lock())
def _comparison(
    old: RevisionSnapshot, new: RevisionSnapshot, pairs: Pairs
) -> tuple[list[str], Callable[[tuple[str, ...], bool], Diff]]:
    comparer = Comparer(old.snapshot, new.snapshot, list(pairs))

    @lru_cache(16)
    def page_of(subjects: tuple[str, ...], with_members: bool) -> Diff:
        found = comparer.page(subjects)
        return found._replace(declarations=(*comparer.members(), *found.declarations)) if with_members else found

    return comparer.subjects, page_of
