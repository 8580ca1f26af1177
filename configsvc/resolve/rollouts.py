"""Decide which rollouts a run gets, and plan its context with them."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from configsvc.documents.rollouts import Rollout, WithRollouts
from configsvc.documents.snapshot import Snapshot
from configsvc.model.rollouts import RolloutProgress
from configsvc.resolve.plan import Plan, Selection
from configsvc.resolve.select import select


class StagesBegun(NamedTuple):
    """How far an environment's rollouts had come when a job tree started. Every run of the tree uses the same."""

    counts: tuple[tuple[str, int], ...] = ()
    """The name of each rollout that is in force, with the number of its stages that have begun."""
    job: str | None = None
    """The job of the tree's root, which decides for its children. None lets the selection's own job decide."""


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
    return plan._replace(problems=(*plan.problems, *(p for each in rollouts.values() for p in each.settings.problems)))
