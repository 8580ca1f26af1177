"""Build the Context that a runner gets from evaluated values. It is complete and valid, or it is refused."""

from configsvc.model.data import as_json
from configsvc.model.problems import Problem, refuse_errors, unique
from configsvc.model.values import Context, Value
from configsvc.resolve.evaluate import Evaluation
from configsvc.resolve.plan import Plan


def context_of(plan: Plan, evaluation: Evaluation, qualify: bool = False) -> Context:
    """Return the plan's exported values, or raise Refusal with every problem. `qualify` names each `group.name`."""
    problems = list(evaluation.problems)
    values: dict[str, Value] = {}
    for name, key in plan.selected:
        value = evaluation.values[key]
        if not value.variable.export:
            continue
        name = value.variable.qualified_name if qualify else name
        other = values.setdefault(name, value)
        if plan.selection.job is None and _differ(other, value):
            problems.append(_name_clash(name, other, value, plan))
        elif value.secret:
            values[name] = value
    refuse_errors(problems)
    return Context(plan.selection.environment, dict(sorted(values.items())), tuple(unique(problems)), plan.revision)


def _differ(one: Value, other: Value) -> bool:
    if one.known and other.known:
        return as_json(one.reveal()) != as_json(other.reveal())
    sources = [value.definition and value.definition.source for value in (one, other)]
    return all(sources) and sources[0] != sources[1]


def _name_clash(name: str, one: Value, other: Value, plan: Plan) -> Problem:
    return Problem(
        "name-clash",
        f'{one.variable.key} and {other.variable.key} are both called "{name}", and their values differ.',
        "Choose with --job or --group, or add --qualify to name each value group.name.",
        other.variable.file,
        other.variable.line,
        plan.selection.environment,
        other.variable.key,
    )
