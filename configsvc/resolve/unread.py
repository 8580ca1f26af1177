"""Show the values that a viewer's plan leaves unknown, by naming the references that they need."""

from configsvc.model.definitions import Reference, inputs, references
from configsvc.model.problems import Problem
from configsvc.model.values import Value
from configsvc.resolve.evaluate import Evaluation
from configsvc.resolve.order import evaluation_order
from configsvc.resolve.plan import Plan

_MAX_NAMED = 3


def with_placeholders(plan: Plan, evaluation: Evaluation) -> Evaluation:
    """Give each value that needs an unread reference a text that says so. It stays unknown, and a secret stays one."""
    values = dict(evaluation.values)
    unread: dict[str, list[Reference]] = {}
    for key in evaluation_order(plan.entries)[0]:
        source, value = plan.entries[key].source, values[key]
        needed = [*references(source), *(found for other in inputs(source) for found in unread.get(other, ()))]
        unread[key] = list(dict.fromkeys(needed))[: _MAX_NAMED + 1]
        if unread[key] and not value.known:
            names = [*map(str, unread[key][:_MAX_NAMED]), *(["..."] if unread[key][_MAX_NAMED:] else [])]
            variable, text = value.variable._replace(type="string"), f"(not read: {', '.join(names)})"
            values[key] = Value(variable, text, secret=value.secret, known=False, definition=value.definition)
    return evaluation._replace(values=values)


def unread_loads(plan: Plan) -> list[Problem]:
    """Warn of each implicit load, since the file is on the runner and may override any value."""
    hint = "A run gets its values in place of those shown."
    return [
        Problem("not-read", f"The runner's file {load.path} was not read.", hint, load.file, load.line, warning=True)
        for load in plan.loads
    ]
