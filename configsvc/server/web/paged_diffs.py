"""Split a comparison or a change's effect into pages. Revisions never change, so recent comparisons are cached."""

from collections.abc import Callable
from functools import lru_cache
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached
from fastapi import Request

from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import Layer
from configsvc.model.diff import CHANGED, Change, Diff, Refactoring
from configsvc.review.diff.compare import compare
from configsvc.review.diff.outline import Outline, outline, summary
from configsvc.review.diff.paging import Comparer, subject_of
from configsvc.review.diff.refactoring.moves import Moves
from configsvc.review.diff.refactoring.summary import with_refactoring
from configsvc.review.scope.affected import affected_by_edit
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
    wanted = request.query_params.get("group", "").strip()
    # With one environment, the rows are offered for promotion, which needs the names that they have in the files.
    if pairs is None and (whole := _refactoring(old, new)):
        return _refactoring_page(request, whole, wanted, labels)
    subjects, page_of = _comparison(old, new, pairs or tuple((name, name) for name in sorted(names.values())))
    listing = paged(request, filter_by_group(subjects, wanted), _SUBJECTS_PER_PAGE)
    found = page_of(tuple(listing.rows), listing.number == 1 and not wanted)
    return Shown(outline(found, *labels), Paged(*listing))


def _refactoring_page(request: Request, diff: Diff, wanted: str, labels: tuple[str, str]) -> Shown:
    """Return one page of a refactoring. The first has the moves, and the declarations that belong to no schema."""
    assert diff.refactoring
    moves, changes, declarations, _, proved, inherited = diff.refactoring
    subjects = sorted({*map(subject_of, changes), *(item.schema for item in declarations)} - {""})
    listing = paged(request, filter_by_group(subjects, wanted), _SUBJECTS_PER_PAGE)
    shown = {*listing.rows, *[""] * (listing.number == 1 and not wanted)}
    part = Refactoring(
        tuple(move for move in moves if listing.number == 1 and filter_by_group([move.old, move.new], wanted)),
        tuple(change for change in changes if subject_of(change) in shown),
        tuple(item for item in declarations if item.schema in shown),
        (),
        proved,
        inherited,
    )
    return Shown(outline(diff._replace(refactoring=part, knows_jobs=False), *labels), Paged(*listing))


def filter_by_group(names: list[str], group: str) -> list[str]:
    """Apply the Group filter: return the name that matches exactly, or else all the names that contain the text."""
    wanted = group.strip().casefold()
    return [name for name in names if name.casefold() == wanted] or [n for n in names if wanted in n.casefold()]


def effect(request: Request, diff: Diff, version: str = "") -> Shown:
    """Return one page of a change's effect, with a summary of all of it. The response to a form is not paged.

    If the pages read so far were of another version, start again at the first page.
    """
    restart = request.query_params.get("seen", version) != version
    diff = diff.apart_from_moves
    size = _CHANGES_PER_PAGE if request.method == "GET" else len(diff.changes) + 1
    listing = paged(request, diff.changes, size, restart)
    part = diff.with_changes(lambda _: listing.rows)
    if listing.number > 1:
        part = part._replace(declarations=(), refactoring=None)
    references = sum(change.reference for change in diff.changes)
    whole = outline(part, "Before", "After")._replace(summary=summary(diff, between=False), references=references)
    return Shown(whole, Paged(*listing), version, restart)


def is_derived(change: Change) -> bool:
    """Return whether a value differs only through its inputs, and so has nothing of its own to promote.

    A customer or instance that one side lacks also has rows for what is computed from its overrides.
    """
    is_one_sided = change.kind != CHANGED and bool(change.customer or change.instance)
    return bool(change.via or (is_one_sided and change.origin and change.origin.layer <= Layer.GROUP))


@cached(LRUCache(6), key=lambda old, new: (old.snapshot, new.snapshot), lock=Lock())
def _refactoring(old: RevisionSnapshot, new: RevisionSnapshot) -> Diff | None:
    """Compare two revisions as a whole if one is a refactoring of the other, since a proof has no pages."""
    if not Moves(*(Snapshot(side.snapshot.documents) for side in (old, new))).listed():
        return None
    part = affected_by_edit(old.snapshot, new.snapshot)
    diff = with_refactoring(part.old, part.new, compare(part.old, part.new, intermediates=True))
    return diff if diff.refactoring else None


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
