"""Decide which rollouts a run gets, and plan its context with them."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime

from configsvc.documents.rollouts import Rollout, WithRollouts
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Problem, errors
from configsvc.model.rollouts import RolloutProgress, StagesBegun
from configsvc.resolve.plan import Plan, Selection, rollouts_in
from configsvc.resolve.select import select


def stages_begun(
    rollouts: Iterable[Rollout], now: datetime, progress: Callable[[Rollout], RolloutProgress]
) -> StagesBegun:
    counts = ((rollout.name, rollout.schedule.stages_begun(now, progress(rollout))) for rollout in rollouts)
    return StagesBegun(tuple((name, count) for name, count in counts if count))


def rollouts_for(rollouts: Mapping[str, Rollout], begun: StagesBegun, selection: Selection) -> list[Rollout]:
    """Return the rollouts whose stages include a run. Their values may still be overrides for other runs."""
    job = begun.job or selection.job
    return [
        rollouts[name]
        for name, count in begun.counts
        if name in rollouts and rollouts[name].schedule.includes(count, job, selection.customer)
    ]


def select_with_rollouts(snapshot: Snapshot, selection: Selection, begun: StagesBegun) -> Plan:
    """Build a run's plan. An invalid rollout is a problem of every context, since nobody knows whom it is meant for."""
    rollouts = snapshot.rollouts(selection.environment)
    plan = select(WithRollouts(snapshot, rollouts_for(rollouts, begun, selection)), selection)
    problems = (*plan.problems, *rollout_errors(rollouts))
    return plan._replace(problems=problems, stages=begun.for_job(selection.job), expires=expiry_of(plan, rollouts))


def rollout_errors(rollouts: Mapping[str, Rollout]) -> tuple[Problem, ...]:
    """Return the errors of these documents. Their warnings are left out, since they may be about other customers."""
    return tuple(problem for rollout in rollouts.values() for problem in errors(rollout.settings.problems))


def expiry_of(plan: Plan, rollouts: Mapping[str, Rollout]) -> datetime | None:
    """Return the earliest `until` of the rollouts whose values a plan has."""
    return min(filter(None, (rollouts[name].schedule.until for name in rollouts_in(plan))), default=None)
