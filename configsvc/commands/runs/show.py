"""Gather what a recorded run got, started and returned, for `ctx runs show`. No secret is read."""

from datetime import datetime
from typing import NamedTuple

from configsvc.commands.runs.find import find_run
from configsvc.commands.runs.plan_cache import PlanCache
from configsvc.commands.shared.stores import Stores
from configsvc.model.problems import Problem, unique
from configsvc.model.runs import RecordedRun, Result, RunQuery, included_run
from configsvc.resolve.plan import rollouts_in
from configsvc.review.runs.reconstruction import reconstruct
from configsvc.review.runs.values import RunValue, run_values

MAX_DESCENDANTS = 100


class Child(NamedTuple):
    run: RecordedRun
    depth: int
    """1 for a child, 2 for a grandchild, and so on."""


class ShownRun(NamedTuple):
    run: RecordedRun
    """Without its details, which may hold what has been marked secret since."""
    now: datetime | None
    like: str | None
    values: list[RunValue]
    children: list[Child]
    """Each in the order of starting, and followed by its own children."""
    more_children: bool
    results: list[Result]
    more_results: int
    warnings: list[Problem]
    rollouts: dict[str, int]
    """Each rollout whose values it got, with the number of stages that had begun."""


def show(stores: Stores, name: str) -> ShownRun:
    run, plans = find_run(stores, name), PlanCache(stores)
    rollouts: dict[str, int] = {}
    values = _values(run, plans, rollouts)
    children, more = _descendants(stores, run)
    details = run.details
    results = list(details.results) if details else []
    now, like, more_results = (details.now, details.like, details.more_results) if details else (None, None, 0)
    return ShownRun(
        run._replace(details=None),
        now,
        like,
        values,
        children,
        more,
        results,
        more_results,
        unique(plans.warnings),
        rollouts,
    )


def _values(run: RecordedRun, plans: PlanCache, rollouts: dict[str, int]) -> list[RunValue]:
    """Return the run's values, followed by those of its included jobs, which are named `JOB/NAME`.

    The rollouts that they come from are added to `rollouts`.
    """
    plan = plans.of_run(run)
    rebuilt = reconstruct(run, plan, [plans.at(run, None)])
    if rebuilt.plan and rebuilt.plan.stages:
        got = rollouts_in(rebuilt.plan)
        rollouts |= {name: count for name, count in rebuilt.plan.stages.counts if name in got}
    found = run_values(rebuilt)
    for job in run.details.included if run.details and plan else ():
        theirs = _values(included_run(run, job), plans, rollouts)
        found += [value._replace(name=f"{job}/{value.name}") for value in theirs if value.name]
    return found


def _descendants(stores: Stores, root: RecordedRun) -> tuple[list[Child], bool]:
    """Return the tree below a run, and whether it is cut short. The upper levels and the newest runs are kept."""
    below: dict[str, list[RecordedRun]] = {}
    parents, has_more = [root], False
    for parent in parents:
        room = MAX_DESCENDANTS + 1 - len(parents)
        found = stores.store.runs.list(RunQuery(parent=parent.id, limit=room + 1))
        below[parent.id] = [run for run in found[:room] if run.id not in below]
        parents += below[parent.id]
        if has_more := len(found) > room:
            break
    tree, pending = [], [Child(run, 1) for run in below.pop(root.id)]
    while pending:
        tree.append(child := pending.pop())
        pending += [Child(run, child.depth + 1) for run in below.pop(child.run.id, ())]
    return tree, has_more
