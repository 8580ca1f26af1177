"""Copy values from one environment into another's files, unless that adds a problem."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from configsvc.model.changes import Diff
from configsvc.model.layout import Place
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.model.snapshot import Snapshot
from configsvc.resolve.plan import Selection
from configsvc.review.diff import compare
from configsvc.review.promote import Edit, Left, Promotion, plan
from configsvc.review.sides import Who
from configsvc.sdk.comparisons import Side, open_version
from configsvc.sdk.edits import Saved, save
from configsvc.sdk.set_values import key_in_file, written_keys
from configsvc.sdk.stores import Stores
from configsvc.workspace.draft import Draft, drafting


class Promoted(NamedTuple):
    source: str
    target: str
    """The two environments, in their own spelling."""
    diff: Diff
    """Of the files before and after, so it holds the environments that extend the target too."""
    left: list[Left]
    saved: Saved


def promote(stores: Stores, source: str, target: str, names: Collection[str] | None, dry_run: bool = False) -> Promoted:
    """`source` is `Env` for the files, or `Env@VERSION`. None for `names` is every variable."""
    environment, version = Side.parse(source)
    if environment is None or "@" in target:
        raise _usage("Promotion goes from one environment into the files of another.")
    with drafting(stores.files()) as draft:
        before = Snapshot(draft.before)
        offered = before if version in (None, "draft") else open_version(stores, version)[0]
        start, end = offered.environment(environment).name, before.environment(target).name
        if offered is before and start == end:
            raise _usage(f"{end} cannot be promoted to itself.")
        promotion = plan(offered, start, before, end, names)
        written = _apply(draft, before, promotion.edits)
        after = Snapshot(draft.after)
        # All that may refuse comes before the saving.
        diff = compare(before, after, intermediates=True, progress=stores.progress)
        left = promotion.left + ([] if names is None else _short_of_inputs(promotion, offered, start, after, end))
        saved = save(draft, written=written, dry_run=dry_run) if draft.changed else Saved([], [])
        return Promoted(start, end, diff, left, saved)


def _apply(draft: Draft, snapshot: Snapshot, edits: list[Edit]) -> set[tuple[str, str]]:
    """Gives the file and the variable of each value written."""
    by_place: dict[Place, list[Edit]] = defaultdict(list)
    for edit in edits:
        by_place[edit.place].append(edit)
    written = set()
    for place, found in by_place.items():
        where = Selection(place.environment, place.job, place.instance, place.customer)
        path = snapshot.layout.path_for(place.stem)
        with draft.edit(path) as document:
            keys = written_keys(document, snapshot.scope(job=snapshot.job(place.job or "")), where)
            document.change({(keys.get(v.key) or key_in_file(where, v),): text for _, v, text in found})
        written |= {(path, edit.variable.key) for edit in found if edit.text is not None}
    return written


def _short_of_inputs(promotion: Promotion, offered: Snapshot, start: str, after: Snapshot, end: str) -> list[Left]:
    """The variables that are now computed alike, but from others that were not asked for."""
    copied = promotion.keys - {left.variable for left in promotion.left}
    return [
        Left(change.variable, Who(change.job, change.instance, change.customer), "other-inputs")
        for change in compare(offered, after, [(start, end)], intermediates=True).changes
        if change.variable in copied and not change.expected and not promotion.keys.issuperset(change.via)
    ]


def _usage(message: str) -> Refusal:
    hint = "Write FROM as Env, Env@TAG or Env@REVISION, and TO as Env."
    return Refusal(Problem("bad-side", message, hint, status=Status.USAGE))
