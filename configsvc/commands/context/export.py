"""What a runner asks for: a whole context, one value, or where a value came from."""

from enum import Enum
from typing import NamedTuple

from configsvc.commands.context.fill import Run
from configsvc.commands.context.planners import Planner, Server
from configsvc.model.definitions import Definition, Literal, inputs
from configsvc.model.passwords import holds_password
from configsvc.model.problems import OPEN_PASSWORD, BadValue, Problem, Refusal, Status, refuse_errors, unique
from configsvc.model.values import Context, Value
from configsvc.resolve.context import context_of
from configsvc.resolve.order import in_order
from configsvc.resolve.plan import CUSTOMER_NEEDED, Entry, Plan, Selection, computed_from, narrowed
from configsvc.resolve.run_overrides import Names
from configsvc.resolve.secrecy import secret_keys


class Secrets(Enum):
    """What the caller will do with a secret, which decides whether it is worth reading."""

    REVEAL = "reveal"
    MASK = "mask"
    REFUSE = "refuse"
    REFUSE_PASSWORDS = "refuse passwords"
    """Also refuse a password that an older revision holds inside a value that is not secret."""


class Step(NamedTuple):
    """One value in an explanation."""

    value: Value
    overridden: tuple[Definition, ...]
    """The latest first."""
    inputs: list[str]


def export(planner: Planner, selection: Selection, run: Run, secrets: Secrets, qualify: bool = False) -> Context:
    """The whole, valid context; or a Refusal with every problem."""
    plan = run.override(planner.plan(selection))
    return _finish(planner, planner.checked(plan), list(plan.entries), run, secrets, qualify)


def get(planner: Planner, selection: Selection, run: Run, name: str, secrets: Secrets) -> Context:
    """A context of one value. Only the references that it is computed from are read."""
    plan, key = _plan_of_one(planner, selection, run, name)
    entry = plan.entries[key]
    exported = plan.entries | {key: entry._replace(variable=entry.variable._replace(export=True))}
    return _finish(planner, plan._replace(entries=exported), [key], run, secrets, True)


def explain(
    planner: Planner, selection: Selection, run: Run, name: str, reveal: bool
) -> tuple[list[Step], list[Problem]]:
    """The value, then each that it is computed from; and warnings. A secret that is not to be shown is not read."""
    plan, key = _plan_of_one(planner, selection, run, name)
    keys = list(computed_from(plan.entries, [key]))
    hidden = set() if reveal else secret_keys(plan.entries, in_order(plan.entries)[0])
    shown = [key for key in keys if key not in hidden]
    values, problems = run.evaluate(plan, shown, leases=reveal, server=_server(planner))
    refuse_errors(problems)
    steps = [Step(values[key], plan.entries[key].definitions[-2::-1], inputs(plan.entries[key].source)) for key in keys]
    return steps, unique(problems)


def _plan_of_one(planner: Planner, selection: Selection, run: Run, name: str) -> tuple[Plan, str]:
    plan = planner.plan(selection, None if run.loads_files else name)
    try:
        key = Names(plan).bind(name)
    except BadValue as failure:
        hint = failure.problem.hint + ("" if selection.job else " A job's own variable needs --job.")
        raise Refusal(*plan.problems, failure.problem._replace(hint=hint)) from None
    plan = run.override(plan._replace(selected=(*plan.selected, (key, key))))
    plan = narrowed(plan, [(key, key)])
    lacking = {other for other, entry in plan.entries.items() if _is_not_given(entry)}
    rules = tuple(rule for rule in plan.rules if lacking.isdisjoint(computed_from(plan.entries, inputs(rule.check))))
    return planner.checked(narrowed(plan._replace(rules=rules), [(key, key)])), key


def _is_not_given(entry: Entry) -> bool:
    """Whether it waits for a value or a customer, so that no rule over it can be checked."""
    if entry.problem:
        return entry.problem.code == CUSTOMER_NEEDED
    source = entry.source
    return entry.variable.required and (source is None or (isinstance(source, Literal) and source.data is None))


def _server(planner: Planner) -> Server | None:
    return planner if isinstance(planner, Server) else None


def _finish(planner: Planner, plan: Plan, keys: list[str], run: Run, secrets: Secrets, qualify: bool) -> Context:
    evaluation = run.evaluate(plan, keys, leases=secrets is Secrets.REVEAL, server=_server(planner))
    context = context_of(plan, evaluation, qualify)
    held = context.secrets
    if secrets is Secrets.REFUSE_PASSWORDS and any(warning.code == OPEN_PASSWORD for warning in context.warnings):
        held = [name for name, value in context.values.items() if value.secret or holds_password(value.reveal())]
    if secrets in (Secrets.REFUSE, Secrets.REFUSE_PASSWORDS) and held:
        message = f"Secrets reach standard output only when asked for, and this holds {', '.join(held)}."
        hint = "Add --reveal to print them or --mask to hide them. `ctx export -o FILE` writes a private file."
        raise Refusal(Problem("holds-secret", message, hint, environment=context.environment, status=Status.USAGE))
    return context.masked() if secrets is Secrets.MASK else context
