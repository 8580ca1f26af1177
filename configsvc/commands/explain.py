"""Trace where a value came from, for `ctx explain`."""

from typing import NamedTuple

from configsvc.commands.export import server_of
from configsvc.commands.get import plan_for_variable
from configsvc.commands.shared.fill import Run
from configsvc.commands.shared.planners import Planner
from configsvc.model.definitions import Definition, inputs
from configsvc.model.problems import Problem, refuse_errors, unique
from configsvc.model.values import Value
from configsvc.resolve.order import evaluation_order
from configsvc.resolve.plan import Selection, computed_from
from configsvc.resolve.secrecy import secret_keys


class Step(NamedTuple):
    """One value in an explanation."""

    value: Value
    overridden: tuple[Definition, ...]
    """The definitions that lost, from the highest layer to the lowest."""
    inputs: list[str]


def explain(
    planner: Planner, selection: Selection, run: Run, name: str, reveal: bool
) -> tuple[list[Step], list[Problem]]:
    """Return a step for the value and for each of its inputs, and any warnings. Masked secrets are not read."""
    plan, key = plan_for_variable(planner, selection, run, name)
    keys = list(computed_from(plan.entries, [key]))
    hidden = set() if reveal else secret_keys(plan.entries, evaluation_order(plan.entries)[0])
    shown = [key for key in keys if key not in hidden]
    values, problems = run.evaluate(plan, shown, leases=reveal, server=server_of(planner))
    refuse_errors(problems)
    steps = [Step(values[key], plan.entries[key].definitions[-2::-1], inputs(plan.entries[key].source)) for key in keys]
    return steps, unique(problems)
