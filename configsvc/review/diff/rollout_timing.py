"""Find how far the rollouts of a comparison have come, and warn of what therefore takes effect at once.

Permissions and an approval's digest do not depend on this.
"""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import cache
from typing import TypeAlias

from configsvc.documents.snapshot import Snapshot
from configsvc.model.diff import ADDED, CHANGED, FINISHED, REMOVED, Diff, RolloutChange, RolloutSummary
from configsvc.model.problems import Problem
from configsvc.model.rollout_progress import EnvironmentProgress
from configsvc.model.rollouts import StagesBegun
from configsvc.model.text import listed
from configsvc.resolve.rollout_progress import progress_of
from configsvc.resolve.rollouts import stages_begun
from configsvc.review.diff.rollouts import rollouts_of
from configsvc.review.hidden_values import HIDDEN_BY_ROLLOUT

StageReader: TypeAlias = Callable[[Snapshot, str], tuple[StagesBegun, datetime]]
"""Returns the stages that have begun in an environment, and the time that decided."""

_MAX_NAMES_LISTED = 6


def stage_reader(progress: Callable[[str], EnvironmentProgress], when: datetime | None = None) -> StageReader:
    """Read the stages from a store's progress, at a given time or else by the store's clock."""
    progress = cache(progress)

    def read(snapshot: Snapshot, environment: str) -> tuple[StagesBegun, datetime]:
        found = progress(environment)
        time = when or found.now
        return stages_begun(snapshot.rollouts(environment).values(), time, lambda one: progress_of(found, one)), time

    return read


def stages_in_force(
    old: Snapshot, new: Snapshot, pairs: Iterable[tuple[str, str]], read_old: StageReader, read_new: StageReader
) -> dict[tuple[str, str], tuple[StagesBegun, StagesBegun]]:
    """Return the stages of both sides, for each pair in which a rollout is in force."""

    def begun(snapshot: Snapshot, environment: str, read: StageReader) -> StagesBegun:
        return read(snapshot, environment)[0] if rollouts_of(snapshot, environment) else StagesBegun()

    found = {pair: (begun(old, pair[0], read_old), begun(new, pair[1], read_new)) for pair in pairs}
    return {pair: stages for pair, stages in found.items() if any(each.counts for each in stages)}


def with_timing(
    diff: Diff, old: Snapshot, new: Snapshot, read: StageReader, may_read: Callable[[str], bool] = bool
) -> Diff:
    """Fill in the stages that have begun and which rollouts have ended, in the environments that may be read."""
    read = cache(read)

    def timed(change: RolloutChange) -> RolloutChange:
        def with_stages(summary: RolloutSummary | None, side: Snapshot) -> RolloutSummary | None:
            if summary is None:
                return None
            return summary._replace(stages_begun=dict(read(side, change.environment)[0].counts).get(change.name, 0))

        latest = old if change.kind in (REMOVED, FINISHED) else new
        schedule = latest.rollouts(change.environment)[change.name].schedule
        has_ended = schedule.has_ended(read(latest, change.environment)[1])
        return change._replace(old=with_stages(change.old, old), new=with_stages(change.new, new), has_ended=has_ended)

    return diff._replace(rollouts=tuple(timed(each) if may_read(each.environment) else each for each in diff.rollouts))


def stages_taken_back(diff: Diff, now: datetime) -> Iterator[Problem]:
    """Find the edits that move runs which have a rollout into a stage that is due, but waits for something else."""
    for change in diff.rollouts:
        old, new = change.old, change.new
        if not (old and new) or change.has_ended or new.has_reached_everyone:
            continue
        due = new._replace(stages_begun=sum(stage.start <= now for stage in new.stages))
        named = _audience(due) | _named(due)
        is_rearranged = [(s.jobs, s.customers) for s in old.stages] != [(s.jobs, s.customers) for s in new.stages]
        if is_rearranged and (_audience(old) - _audience(new)) & named:
            message = (
                f"This edit takes the rollout {change.name} away from runs that have it, because their stage would "
                "wait for a resume or for successes."
            )
            hint = "Add stages after those that have begun. To take runs back, remove them or give a later `from`."
            yield Problem("rollout-held", message, hint, environment=change.environment)


def timing_warnings(diff: Diff, is_rollback: bool, requested: datetime | None = None) -> Iterator[Problem]:
    """Warn where publishing a diff that has its timing does something else than its schedules suggest.

    `requested` is when its change request was made.
    """
    for change in diff.rollouts:
        for code, message, hint in _warnings(change, is_rollback, requested):
            yield Problem(code, message, hint, environment=change.environment, warning=True)


def _warnings(change: RolloutChange, is_rollback: bool, requested: datetime | None) -> Iterator[tuple[str, str, str]]:
    name, old, new = change.name, change.old, change.new
    had, has = (_audience(summary) for summary in (old, new))
    keeps_values = bool(change.jobs) and change.jobs == change.unaffected_jobs
    if change.kind in (ADDED, CHANGED) and has and (has - had or change.changes) and not keeps_values:
        assert new and new.stages_begun
        # A first stage that was already due when it was submitted is taken to be meant to start at once.
        has_waited = requested and requested < new.stages[new.stages_begun - 1].start
        is_overtaken = not is_rollback and has - had and (new.stages_begun > 1 or has_waited)
        message = f"Stage {new.stages_begun} of the rollout {name} is due already, so this takes effect at once."
        yield "rollout-begun", message, "For a later start, change its `from`." if is_overtaken else ""
    if change.kind == ADDED and change.has_ended:
        yield "rollout-ended", f"The rollout {name} has ended already, so no run will get it.", "Change its times."
    if change.kind in (REMOVED, CHANGED) and had - has and not (new and new.has_reached_everyone):
        who = "its runs" if not has else "some of its runs"
        yield "rollout-removed", f"The rollout {name} is in force, so {who} get the old values back at once.", ""
    if change.kind == FINISHED and not (old and old.has_reached_everyone):
        message = f"Not every run has the rollout {name}, so the others get its values at once."
        yield "rollout-begun", message, "To keep to its schedule, leave its values out of the ordinary files."
    if keys := sorted({each.variable for each in change.hidden}):
        message = f"The runs that have the rollout {name} do not get this change of {listed(keys, _MAX_NAMES_LISTED)}."
        yield HIDDEN_BY_ROLLOUT, message, "To change what they get, edit the rollout, or finish or cancel it."


def _audience(summary: RolloutSummary | None) -> set[tuple[str, str]]:
    """Return the jobs and customers of the stages in force. Everyone is one entry that stands for them all."""
    if summary and summary.has_reached_everyone:
        return {("everyone", "")}
    return _named(summary)


def _named(summary: RolloutSummary | None) -> set[tuple[str, str]]:
    stages = summary.stages[: summary.stages_begun or 0] if summary else ()
    return {("job", job) for s in stages for job in s.jobs} | {("customer", c) for s in stages for c in s.customers}
