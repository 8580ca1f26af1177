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
from configsvc.model.rollouts import StagesBegun
from configsvc.review.diff.compare import compare
from configsvc.review.diff.outline import Outline, outline, summary
from configsvc.review.diff.paging import Comparer, subject_of
from configsvc.review.diff.refactoring.moves import Moves
from configsvc.review.diff.refactoring.summary import with_refactoring
from configsvc.review.diff.rollout_sections import without_finished
from configsvc.review.diff.rollout_timing import StageReader, stages_in_force, with_timing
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
    request: Request,
    old: RevisionSnapshot,
    new: RevisionSnapshot,
    pairs: Pairs | None,
    labels: tuple[str, str],
    stages: StageReader,
) -> Shown:
    """Return one page of a comparison, filtered by `group`. Without `pairs`, each environment is paired with itself."""
    names = old.snapshot.environment_names | new.snapshot.environment_names
    wanted = request.query_params.get("group", "").strip()
    # With one environment, the rows are offered for promotion, which needs the names that they have in the files.
    if pairs is None and (whole := _refactoring(old, new)):
        return _refactoring_page(request, with_timing(whole, old.snapshot, new.snapshot, stages), wanted, labels)
    two = [pair for pair in pairs or () if pair[0] != pair[1]]
    if in_force := stages_in_force(old.snapshot, new.snapshot, two, stages, stages):
        subjects, page_of = _staged_comparison(old, new, tuple(in_force.items()))
    else:
        subjects, page_of = _comparison(old, new, pairs or tuple((name, name) for name in sorted(names.values())))
    listing = paged(request, filter_by_group(subjects, wanted), _SUBJECTS_PER_PAGE)
    found = page_of(tuple(listing.rows), listing.number == 1 and not wanted)
    return Shown(outline(with_timing(found, old.snapshot, new.snapshot, stages), *labels), Paged(*listing))


def _refactoring_page(request: Request, diff: Diff, wanted: str, labels: tuple[str, str]) -> Shown:
    """Return one page of a refactoring. The first has the moves, and the declarations that belong to no schema."""
    assert diff.refactoring
    moves, changes, declarations, _, proved, inherited = diff.refactoring
    listing = paged(request, filter_by_group(_subjects(diff.apart_from_moves), wanted), _SUBJECTS_PER_PAGE)
    shown = {*listing.rows, *[""] * (listing.number == 1 and not wanted)}
    part = Refactoring(
        tuple(move for move in moves if listing.number == 1 and filter_by_group([move.old, move.new], wanted)),
        tuple(change for change in changes if subject_of(change) in shown),
        tuple(item for item in declarations if item.schema in shown),
        (),
        proved,
        inherited,
    )
    rollouts = diff.rollouts if "" in shown else ()
    return Shown(
        outline(diff._replace(refactoring=part, knows_jobs=False, rollouts=rollouts), *labels), Paged(*listing)
    )


def filter_by_group(names: list[str], group: str) -> list[str]:
    """Apply the Group filter: return the name that matches exactly, or else all the names that contain the text."""
    wanted = group.strip().casefold()
    return [name for name in names if name.casefold() == wanted] or [n for n in names if wanted in n.casefold()]


def effect(request: Request, diff: Diff, version: str = "") -> Shown:
    """Return one page of a change's effect, with a summary of all of it. The response to a form is not paged.

    If the pages read so far were of another version, start again at the first page.
    """
    restart = request.query_params.get("seen", version) != version
    diff = without_finished(diff.apart_from_moves)
    size = _CHANGES_PER_PAGE if request.method == "GET" else len(diff.changes) + 1
    listing = paged(request, diff.changes, size, restart)
    part = diff.with_changes(lambda _: listing.rows)
    if listing.number > 1:
        part = part._replace(declarations=(), refactoring=None, rollouts=())
    references = sum(change.reference for change in diff.all_changes)
    whole = outline(part, "Before", "After")._replace(summary=summary(diff, between=False), references=references)
    return Shown(whole, Paged(*listing), version, restart)


def is_derived(change: Change) -> bool:
    """Return whether a value differs only through its inputs or a rollout, and so has nothing of its own to promote.

    A customer or instance that one side lacks also has rows for what is computed from its overrides.
    """
    is_one_sided = change.kind != CHANGED and bool(change.customer or change.instance)
    if change.origin and change.origin.rollout:
        return True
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
        if not with_members:
            return found
        return found._replace(declarations=(*comparer.members(), *found.declarations), rollouts=comparer.rollouts())

    return comparer.subjects, page_of


@cached(LRUCache(6), key=lambda old, new, stages: (old.snapshot, new.snapshot, stages), lock=Lock())
def _staged_comparison(
    old: RevisionSnapshot,
    new: RevisionSnapshot,
    stages: tuple[tuple[tuple[str, str], tuple[StagesBegun, StagesBegun]], ...],
) -> tuple[list[str], Callable[[tuple[str, ...], bool], Diff]]:
    """Compare two environments as a whole, since the stages in force cut across the subjects."""
    before, after = (Snapshot(side.snapshot.documents, side.snapshot.secrets) for side in (old, new))
    whole = compare(before, after, dict(stages), intermediates=True, stages=dict(stages))

    def page_of(subjects: tuple[str, ...], with_members: bool) -> Diff:
        shown = {*subjects, *[""] * with_members}
        changes = tuple(change for change in whole.changes if subject_of(change) in shown)
        declarations = tuple(item for item in whole.declarations if item.schema in shown)
        return Diff(changes, declarations, environments=whole.environments, knows_jobs=False)

    return _subjects(whole), page_of


def _subjects(diff: Diff) -> list[str]:
    return sorted({*map(subject_of, diff.changes), *(item.schema for item in diff.declarations)} - {""})
