"""Build the table of a group's variables in each environment. References are not read."""

from collections.abc import Callable
from typing import NamedTuple

from configsvc.documents.rollouts import WithRollouts
from configsvc.documents.snapshot import Snapshot
from configsvc.model.data import Data
from configsvc.model.definitions import MASK, Definition, Literal, describe, is_withheld
from configsvc.model.passwords import without_passwords
from configsvc.model.problems import Problem, Refusal, refuse_errors, unknown
from configsvc.model.rollouts import StagesBegun
from configsvc.model.values import Value
from configsvc.model.variables import Variable, applies
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.plan import Selection
from configsvc.resolve.rollouts import rollouts_for
from configsvc.resolve.select import plan_for


class Cell(NamedTuple):
    state: str
    """`value`, `unread` (a reference, or computed from one), `parameter`, `per-customer`, `missing` or `invalid`."""
    value: Data
    """The value, or its definition if the state is `unread`."""
    definition: Definition | None


class Grid(NamedTuple):
    environments: list[str]
    rows: list[tuple[Variable, dict[str, Cell]]]
    """A variable has no cell for an environment in which it does not exist."""


def show(snapshot: Snapshot, group: str, stages: Callable[[str], StagesBegun]) -> Grid:
    """Return a group's variables by environment, with the rollouts that have reached everyone in its `stages`.

    A missing or invalid value is shown in its cell. An invalid document raises Refusal.
    """
    schema = snapshot.group(group)
    if schema is None:
        raise Refusal(unknown("group", group, snapshot.group_names))
    environments = [name for name in snapshot.environment_names.values() if applies(schema.environments, name)]
    grid = Grid(environments, [(variable, {}) for variable in schema.variables.values()])
    problems: list[Problem] = list(schema.problems)
    for environment in environments:
        selection, view = Selection(environment), snapshot
        if rollouts := snapshot.rollouts(environment):
            problems += (problem for rollout in rollouts.values() for problem in rollout.settings.problems)
            view = WithRollouts(snapshot, rollouts_for(rollouts, stages(environment), selection))
        plan = plan_for(view, selection, [variable.key for variable, _ in grid.rows])
        problems += plan.problems
        values, found = evaluate(plan._replace(rules=()), Stage.PREVIEW)
        errors_by_variable = {problem.variable: problem for problem in found if not problem.warning}
        for variable, cells in grid.rows:
            if variable.key in values:
                cells[environment] = _cell(values[variable.key], errors_by_variable.get(variable.key))
    refuse_errors(problems)
    return grid


def _cell(value: Value, problem: Problem | None) -> Cell:
    definition = value.definition
    if problem:
        return Cell("missing" if problem.code == "missing-value" else "invalid", None, definition)
    if value.variable.per_customer:
        return Cell("per-customer", None, None)
    if value.known and (not value.secret or definition is None or isinstance(definition.source, Literal)):
        return Cell("value", MASK if is_withheld(definition) else without_passwords(value.reveal()), definition)
    if definition is None or isinstance(definition.source, Literal):
        return Cell("parameter", None, None)
    return Cell("unread", describe(definition), definition)
