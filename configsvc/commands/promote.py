"""Copy values from one environment into another's files, unless that adds a problem."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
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
from configsvc.resolve.select import plan_for
from configsvc.review.diff.compare import compare
from configsvc.review.diff.previews import previews
from configsvc.review.diff.sides import Who
from configsvc.review.hidden_values import hidden_by_rollouts
from configsvc.review.promote import EVERYONE, ChosenContexts, Edit, Promotion, Skipped, plan_promotion, within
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
    warnings: list[Problem]
    """Name the rollouts that give runs other values than the promoted ones, in the source or the target."""


def promote(
    stores: Stores,
    source: str,
    target: str,
    names: Collection[str] | None,
    dry_run: bool = False,
    owner: Who = EVERYONE,
) -> Promoted:
    """Promote values. `source` is `Env` for the files, or `Env@VERSION`. If `names` is None, promote every variable.

    `owner` limits the promotion to what one job or customer gets.
    """
    environment, version = Side.parse(source)
    if environment is None or "@" in target:
        raise _usage_error("Promotion goes from one environment into the files of another.")
    with drafting(stores.files()) as draft:
        before = Snapshot(draft.before)
        offered = before if version in (None, "draft") else open_version(stores, version)[0]
        copied = copy(offered, environment, before, target, names, owner=owner)
        for path, content in copied.documents.items():
            draft.write(path, content)
        # Do everything that can fail before saving.
        part = affected_by_edit(before, Snapshot(draft.after))
        diff = compare(part.old, part.new, intermediates=True, progress=stores.progress)
        saved = save(draft, written=copied.written, dry_run=dry_run) if draft.changed else Saved([], [])
        saved = saved._replace(warnings=[*saved.warnings, *copied.warnings])
        return Promoted(copied.source, copied.target, diff, copied.skipped, saved)


def copy(
    offered: Snapshot,
    source: str,
    before: Snapshot,
    target: str,
    names: Collection[str] | None,
    published: bool = False,
    only: ChosenContexts | None = None,
    owner: Who = EVERYONE,
) -> Copied:
    """Compute the documents of `before` that a promotion changes, without writing or validating them.

    `published` snapshots are known to be valid, so only the parts that affect `names` are read.
    """
    start, end = offered.environment(source).name, before.environment(target).name
    if offered is before and start == end:
        raise _usage_error(f"{end} cannot be promoted to itself.")
    if owner.customer in offered.customers(start) and owner.customer not in before.customers(end):
        hint = f"Add it first, with `ctx set VARIABLE=VALUE --env {end} --customer {owner.customer}`."
        raise Refusal(Problem("unknown-customer", f'There is no customer "{owner.customer}" in {end}.', hint))
    old, new = offered, before
    if published and names is not None and owner == EVERYONE:
        old, new = subsets_for_variables(names, offered, before)
    promotion = plan_promotion(old, start, new, end, names, only, owner)
    documents, written = _edited(before, promotion.edits)
    skipped = promotion.skipped
    if names is not None:
        after = before.edited(documents)
        old, new = subsets_for_variables(names, offered, after)
        computed = _with_different_inputs(promotion, old, start, new, end)
        skipped = skipped + (computed if owner == EVERYONE else _for_owner(computed, owner, offered, start, after, end))
    edited = [(before.layout.path_for(edit.place.stem), edit.variable.key) for edit in promotion.edits]
    warnings = [*_rollouts_left_out(offered, start, promotion.keys, owner), *hidden_by_rollouts(before, edited)]
    return Copied(start, end, documents, written, skipped, warnings)


def _rollouts_left_out(offered: Snapshot, start: str, keys: set[str], owner: Who) -> Iterator[Problem]:
    """Warn of the source's rollouts of these variables, since their values may be the ones that were tested."""
    for rollout in offered.rollouts(start).values():
        names = ", ".join(sorted(keys.intersection(rollout.settings.definitions)))
        if names and within(Who(*rollout.place[2:]), owner) and not rollout.schedule.has_ended(datetime.now(UTC)):
            message = f"The rollout {rollout.name} of {start} sets {names}. Its values are not promoted."
            hint = f"To promote them, first run `ctx rollout finish {rollout.name} --env {start}`."
            yield Problem("rollout-not-promoted", message, hint, rollout.file, environment=start, warning=True)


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


def _for_owner(
    skipped: list[Skipped], owner: Who, offered: Snapshot, start: str, after: Snapshot, end: str
) -> list[Skipped]:
    """Narrow differences to a job or customer, and leave out those that its own overrides remove."""

    def value(side: Snapshot, environment: str, skip: Skipped) -> str | None:
        found = previews(plan_for(side, Selection(environment, *skip.context), [skip.variable])).get(skip.variable)
        return found.fingerprint if found else None

    narrowed = dict.fromkeys(s._replace(context=context) for s in skipped if (context := within(s.context, owner)))
    return [skip for skip in narrowed if value(offered, start, skip) != value(after, end, skip)]


def _usage_error(message: str) -> Refusal:
    hint = "Write FROM as Env, Env@TAG or Env@REVISION, and TO as Env."
    return Refusal(Problem("bad-side", message, hint, status=Status.USAGE))
