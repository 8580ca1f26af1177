"""Copy values from one environment into another's files, unless that adds a problem."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from configsvc.commands.diff import Side, open_version
from configsvc.commands.shared.save import Saved, save
from configsvc.commands.shared.stores import Stores
from configsvc.commands.shared.value_entries import key_in_file, written_keys
from configsvc.documents.layout import Place
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.yaml.editing import Editable
from configsvc.model.diff import Diff
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.resolve.plan import Selection
from configsvc.review.diff.compare import compare
from configsvc.review.diff.sides import Who
from configsvc.review.promote import ChosenContexts, Edit, Promotion, Skipped, plan_promotion
from configsvc.review.scope.affected import affected_by_edit
from configsvc.review.scope.dependency_search import subsets_for_variables
from configsvc.workspace.draft import drafting


class Promoted(NamedTuple):
    source: str
    target: str
    """`source` and `target` are the environments' names as the files write them."""
    diff: Diff
    """Compares the files before and after, so it includes the environments that extend the target."""
    skipped: list[Skipped]
    saved: Saved


class Copied(NamedTuple):
    source: str
    target: str
    documents: dict[str, bytes]
    written: set[tuple[str, str]]
    """The file and the variable of each value written."""
    skipped: list[Skipped]


def promote(stores: Stores, source: str, target: str, names: Collection[str] | None, dry_run: bool = False) -> Promoted:
    """Promote values. `source` is `Env` for the files, or `Env@VERSION`. If `names` is None, promote every variable."""
    environment, version = Side.parse(source)
    if environment is None or "@" in target:
        raise _usage_error("Promotion goes from one environment into the files of another.")
    with drafting(stores.files()) as draft:
        before = Snapshot(draft.before)
        offered = before if version in (None, "draft") else open_version(stores, version)[0]
        copied = copy(offered, environment, before, target, names)
        for path, content in copied.documents.items():
            draft.write(path, content)
        # Do everything that can fail before saving.
        part = affected_by_edit(before, Snapshot(draft.after))
        diff = compare(part.old, part.new, intermediates=True, progress=stores.progress)
        saved = save(draft, written=copied.written, dry_run=dry_run) if draft.changed else Saved([], [])
        return Promoted(copied.source, copied.target, diff, copied.skipped, saved)


def copy(
    offered: Snapshot,
    source: str,
    before: Snapshot,
    target: str,
    names: Collection[str] | None,
    published: bool = False,
    only: ChosenContexts | None = None,
) -> Copied:
    """Compute the documents of `before` that a promotion changes, without writing or validating them.

    `published` snapshots are known to be valid, so only the parts that affect `names` are read.
    """
    start, end = offered.environment(source).name, before.environment(target).name
    if offered is before and start == end:
        raise _usage_error(f"{end} cannot be promoted to itself.")
    old, new = subsets_for_variables(names, offered, before) if published and names is not None else (offered, before)
    promotion = plan_promotion(old, start, new, end, names, only)
    documents, written = _edited(before, promotion.edits)
    skipped = promotion.skipped
    if names is not None:
        old, new = subsets_for_variables(names, offered, before.edited(documents))
        skipped = skipped + _with_different_inputs(promotion, old, start, new, end)
    return Copied(start, end, documents, written, skipped)


def _edited(snapshot: Snapshot, edits: list[Edit]) -> tuple[dict[str, bytes], set[tuple[str, str]]]:
    by_place: dict[Place, list[Edit]] = defaultdict(list)
    for edit in edits:
        by_place[edit.place].append(edit)
    documents, written = {}, set()
    for place, found in by_place.items():
        where = Selection(place.environment, place.job, place.instance, place.customer)
        path = snapshot.layout.path_for(place.stem)
        document = Editable(path, snapshot.documents.read(path) if snapshot.layout.path(place.stem) else b"")
        keys = written_keys(document, snapshot.scope(job=snapshot.job(place.job or "")), where)
        document.change({(keys.get(v.key) or key_in_file(where, v),): text for _, v, text in found})
        documents[path] = document.content
        written |= {(path, edit.variable.key) for edit in found if edit.text is not None}
    return documents, written


def _with_different_inputs(
    promotion: Promotion, offered: Snapshot, start: str, after: Snapshot, end: str
) -> list[Skipped]:
    """List the promoted variables that still differ, because their inputs were not promoted."""
    copied = promotion.keys - {skip.variable for skip in promotion.skipped}
    return [
        Skipped(change.variable, Who(change.job, change.instance, change.customer), "other-inputs")
        for change in compare(offered, after, [(start, end)], intermediates=True).changes
        if change.variable in copied and not change.expected and not promotion.keys.issuperset(change.via)
    ]


def _usage_error(message: str) -> Refusal:
    hint = "Write FROM as Env, Env@TAG or Env@REVISION, and TO as Env."
    return Refusal(Problem("bad-side", message, hint, status=Status.USAGE))
