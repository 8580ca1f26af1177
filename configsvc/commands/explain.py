"""Trace where a value came from, for `ctx explain`."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from configsvc.commands.export import server_of
from configsvc.commands.get import plan_for_variable
from configsvc.commands.shared.fill import Run
from configsvc.commands.shared.planners import Planner
from configsvc.model.definitions import Definition, inputs
from configsvc.model.problems import Problem, Refusal, refuse_errors, unique
from configsvc.model.values import Value
from configsvc.resolve.order import evaluation_order
from configsvc.resolve.plan import Plan, Selection, computed_from
from configsvc.resolve.secrecy import secret_keys


class RolloutStep(NamedTuple):
    """The rollout that gives a value."""

    name: str
    stage: int
    """How many of its stages have begun."""
    replaces: Definition | None
    """The definition in the file that `ctx set` would have changed."""


class Step(NamedTuple):
    """One value in an explanation."""

    value: Value
    overridden: tuple[Definition, ...]
    """The definitions that lost, from the highest layer to the lowest."""
    inputs: list[str]
    rollout: RolloutStep | None


def explain(
    planner: Planner,
    selection: Selection,
    run: Run,
    name: str,
    reveal: bool,
    without_rollouts: Callable[[Plan], Planner],
) -> tuple[list[Step], list[Problem]]:
    """Return a step for the value and for each of its inputs, and any warnings. Masked secrets are not read.

    `without_rollouts` returns a planner for a plan's version, with no rollout in force.
    """
    plan, key = plan_for_variable(planner, selection, run, name)
    keys = list(computed_from(plan.entries, [key]))
    hidden = set() if reveal else secret_keys(plan.entries, evaluation_order(plan.entries)[0])
    shown = [key for key in keys if key not in hidden]
    values, problems = run.evaluate(plan, shown, leases=reveal, server=server_of(planner))
    refuse_errors(problems)
    steps = []
    for key in keys:
        entry, rollout = plan.entries[key], _rollout_step(plan, key, without_rollouts)
        steps.append(Step(values[key], entry.definitions[-2::-1], inputs(entry.source), rollout))
    return steps, unique(problems)


def _rollout_step(plan: Plan, key: str, without_rollouts: Callable[[Plan], Planner]) -> RolloutStep | None:
    winner = plan.entries[key].winner
    if not (plan.stages and winner and (name := winner.origin.rollout)):
        return None
    before: tuple[Definition, ...] = ()
    with suppress(Refusal):  # The plan may be from the offline cache, which does not have this one.
        entry = without_rollouts(plan).plan(plan.selection, key).entries.get(key)
        before = entry.definitions if entry else ()
    place = winner.origin.layer, winner.origin.environment
    replaced = next((each for each in before if (each.origin.layer, each.origin.environment) == place), None)
    return RolloutStep(name, dict(plan.stages.counts).get(name, 0), replaced)
