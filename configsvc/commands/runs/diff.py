"""Compare two recorded runs, for `ctx runs diff`. No secret is read."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

from configsvc.commands.runs.find import find_run
from configsvc.commands.runs.plan_cache import PlanCache, has_all_inputs
from configsvc.commands.runs.plans import selection_of
from configsvc.commands.shared.stores import Stores
from configsvc.model.problems import Problem, Refusal, Status, unique
from configsvc.model.revisions import Revision
from configsvc.model.rollouts import StagesBegun
from configsvc.model.runs import STATE, RecordedRun, RunQuery, included_run, version_of
from configsvc.resolve.state import owner_of
from configsvc.review.runs.compare import Cause, Difference, compare
from configsvc.review.runs.definitions import Aspect, changed_in
from configsvc.review.runs.reconstruction import reconstruct

_MAX_FAILED_CHILDREN = 3


class RunDiff(NamedTuple):
    run: RecordedRun
    other: RecordedRun
    """Neither has its details, which may hold what has been marked secret since."""
    same: bool | None
    """Whether the two got the same values. None if no difference is certain, and something could not be compared."""
    differences: list[Difference]
    uncertain: list[Difference]
    """The values that may differ."""
    other_documents: bool
    """Whether the runs read different documents that could not be compared, so that only their inputs were."""
    warnings: list[Problem]
    failed_children: Sequence[RecordedRun] = ()
    """The newest few. Their values are not compared, and may be where the difference is."""


def diff(stores: Stores, name: str, other_name: str | None) -> RunDiff:
    """Compare a run with another, by default the last success of the same selection."""
    run = find_run(stores, name)
    other = stores.store.runs.last_success(run.id) if other_name is None else find_run(stores, other_name)
    if other is None:
        context = ", ".join(filter(None, (run.environment, selection_of(run).label)))
        hint = f"Name another run from `ctx runs list`, or see this one with `ctx runs show {run.id}`."
        raise Refusal(Problem("no-success", f"No other run of {context} has succeeded.", hint))
    failed = stores.store.runs.list(RunQuery(parent=run.id, failed=True, limit=_MAX_FAILED_CHILDREN))
    return compare_runs(stores, PlanCache(stores), run, other, in_full=True)._replace(failed_children=failed)


def compare_runs(stores: Stores, plans: PlanCache, run: RecordedRun, other: RecordedRun, *, in_full: bool) -> RunDiff:
    """Compare two runs. Without `in_full`, no revision is looked for, and only the names are fit to be shown."""
    is_whole, found = _compare(stores, plans, run, other, in_full)
    other_documents = not is_whole and version_of(run) != version_of(other)
    new_jobs, old_jobs = (set(each.details.included if each.details else ()) for each in (run, other))
    for job in sorted(new_jobs & old_jobs) if is_whole else ():
        is_known, theirs = _compare(stores, plans, included_run(run, job), included_run(other, job), in_full)
        # A change to a group that several of the jobs use is listed once.
        listed = [each[1:] for each in found]
        found += [each._replace(name=f"{job}/{each.name}") for each in theirs if is_known and each[1:] not in listed]
        is_whole &= is_known
    differences = [each for each in found if each.is_certain]
    uncertain = [each for each in found if not each.is_certain]
    is_proved = is_whole and new_jobs == old_jobs and has_all_inputs(run) and has_all_inputs(other) and not uncertain
    same = False if differences else is_proved or None
    bare = run._replace(details=None), other._replace(details=None)
    return RunDiff(*bare, same, differences, uncertain, other_documents, unique(plans.warnings))


def _compare(
    stores: Stores, plans: PlanCache, run: RecordedRun, other: RecordedRun, in_full: bool
) -> tuple[bool, list[Difference]]:
    """Return whether both plans are available, and the differences in the runs' own contexts."""
    known = [plans.of_run(other), plans.of_run(run)]
    secret_in = [*known, *(plans.at(each, None) for each in (other, run) if in_full)]
    has_inputs = bool(run.details and other.details)
    old, new = (
        reconstruct(each if has_inputs else each._replace(details=None), plan, secret_in)
        for each, plan in zip((other, run), known, strict=True)
    )

    def find(aspect: Aspect) -> int | None:
        first, last = sorted((other.revision or 0, run.revision or 0))
        # With the same stages throughout, only a revision can make a difference.
        earlier = (old if other.started <= run.started else new).plan
        when = (earlier and earlier.stages) or StagesBegun()
        return changed_in(first, last, partial(plans.at, run, when=when), aspect) if in_full else None

    complete = _cause_completer(stores, run)
    found = [each._replace(causes=list(map(complete, each.causes))) for each in compare(old, new, find)]
    return None not in known, found


def _cause_completer(stores: Stores, run: RecordedRun) -> Callable[[Cause], Cause]:
    """Return a function that adds to a cause who is behind it."""

    @cache
    def published(number: int) -> Revision | None:
        try:
            return stores.revision(str(number))
        except Refusal as refusal:
            if refusal.status is not Status.DENIED:  # A runner may get plans, but not see the history.
                raise
            return None

    @cache
    def changed_by_hand() -> dict[tuple[str, int | str | None], str]:
        with suppress(Refusal):
            rows = stores.store.state.read(owner_of(selection_of(run)), run.revision)
            return {(f"job.{row.name}", row.version): row.actor for row in rows if row.run is None}
        return {}

    def complete(cause: Cause) -> Cause:
        if cause.kind == STATE:
            return cause._replace(changed_by=changed_by_hand().get((cause.subject, cause.new_version)))
        return cause._replace(published=published(cause.revision)) if cause.revision else cause

    return complete
