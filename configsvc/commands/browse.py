"""Look at what a configuration holds. No reference is read."""

from typing import NamedTuple

from configsvc.documents.snapshot import Snapshot
from configsvc.model.data import Data
from configsvc.model.definitions import MASK, Definition, Literal, describe, is_withheld
from configsvc.model.passwords import without_passwords
from configsvc.model.problems import Problem, Refusal, refuse_errors, unknown
from configsvc.model.values import Value
from configsvc.model.variables import Variable, applies
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import plan_for

LISTABLE = ("environments", "groups", "jobs", "customers")


class Cell(NamedTuple):
    state: str
    """`value`, `unread` (a reference, or computed from one), `parameter`, `per-customer`, `missing` or `invalid`."""
    value: Data
    """The value; for `unread`, how it is defined."""
    definition: Definition | None


class Grid(NamedTuple):
    environments: list[str]
    rows: list[tuple[Variable, dict[str, Cell]]]
    """A variable has no cell for an environment in which it does not exist."""


def names(snapshot: Snapshot, kind: str, job: str | None = None) -> list[str]:
    """The names of one kind, for completion. Only `variables` parses any schema."""
    environments = list(snapshot.environment_names.values())
    if kind == "variables":
        own = schema.variables if (schema := snapshot.job(job or "")) else {}
        return [*own, *(variable.key for group in snapshot.groups() for variable in group.variables.values())]
    if kind == "customers":
        return sorted({name for environment in environments for name in snapshot.customers(environment)})
    if kind == "instances":
        return sorted({name for environment in environments if job for name in snapshot.instances(environment, job)})
    return {"environments": environments, "groups": [*snapshot.group_names], "jobs": [*snapshot.job_names]}[kind]


def listed(snapshot: Snapshot, kind: str, environment: str | None = None) -> list[dict[str, Data]]:
    """One record for each environment, group, job or customer, by name."""
    chosen = [snapshot.environment(environment).name] if environment else list(snapshot.environment_names.values())
    if kind == "environments":
        environments = [snapshot.environment(name) for name in chosen]
        refuse_errors(problem for found in environments for problem in found.problems)
        return [{"name": e.name, "extends": e.extends, "description": e.description} for e in environments]
    if kind == "customers":
        customers: dict[str, list[Data]] = {}
        for name in chosen:
            for customer in snapshot.customers(name):
                customers.setdefault(customer, []).append(name)
        return [{"name": name, "environments": customers[name]} for name in sorted(customers)]
    schemas = snapshot.jobs() if kind == "jobs" else snapshot.groups()
    refuse_errors(problem for schema in schemas if not schema.readable for problem in schema.problems)
    records: list[dict[str, Data]] = []
    for schema in schemas:
        if not environment or applies(schema.environments, chosen[0]):
            uses: list[Data] = list(dict.fromkeys(use.group for use in schema.uses))
            detail: dict[str, Data] = {"uses": uses} if schema.is_job else {"variables": len(schema.variables)}
            records.append({"name": schema.name, **detail, "description": schema.description})
    return records


def show(snapshot: Snapshot, group: str) -> Grid:
    """A group's variables by environment. A missing or bad value is a cell, but a bad document is a Refusal."""
    schema = snapshot.group(group)
    if schema is None:
        raise Refusal(unknown("group", group, snapshot.group_names))
    environments = [name for name in snapshot.environment_names.values() if applies(schema.environments, name)]
    grid = Grid(environments, [(variable, {}) for variable in schema.variables.values()])
    problems: list[Problem] = list(schema.problems)
    for environment in environments:
        plan = plan_for(snapshot, Selection(environment), [variable.key for variable, _ in grid.rows])
        problems += plan.problems
        values, found = evaluate(plan._replace(rules=()), Stage.PREVIEW)
        faults = {problem.variable: problem for problem in found if not problem.warning}
        for variable, cells in grid.rows:
            if variable.key in values:
                cells[environment] = _cell(values[variable.key], faults.get(variable.key))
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
