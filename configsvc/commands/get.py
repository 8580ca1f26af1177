"""Resolve one value of a context, for `ctx get`."""

from collections.abc import Iterable

from configsvc.commands.export import Secrets, resolve_context
from configsvc.commands.shared.fill import Run
from configsvc.commands.shared.planners import Planner
from configsvc.model.definitions import Literal, inputs
from configsvc.model.problems import BadValue, Refusal
from configsvc.model.values import Context
from configsvc.resolve.plan import CUSTOMER_NEEDED, Entry, Plan, Selection, computed_from, restrict_plan
from configsvc.resolve.run_overrides import Names


def get(planner: Planner, selection: Selection, run: Run, name: str, secrets: Secrets) -> Context:
    """Return a context with one value. Only the references that it is computed from are read."""
    plan, key = plan_for_variable(planner, selection, run, name)
    entry = plan.entries[key]
    exported = plan.entries | {key: entry._replace(variable=entry.variable._replace(export=True))}
    return resolve_context(planner, plan._replace(entries=exported), [key], run, secrets, True)


def plan_for_variable(planner: Planner, selection: Selection, run: Run, name: str) -> tuple[Plan, str]:
    """Return a plan reduced to one variable, its inputs and its rules, and the variable's key."""
    plan = planner.plan(selection, None if run.loads_files else name)
    try:
        key = Names(plan).bind(name)
    except BadValue as failure:
        hint = failure.problem.hint + ("" if selection.job else " A job's own variable needs --job.")
        raise Refusal(*plan.problems, failure.problem._replace(hint=hint)) from None
    plan = run.override(plan._replace(selected=(*plan.selected, (key, key))))
    return run.add_state(planner.checked(plan_for_keys(plan, [key]))), key


def plan_for_keys(plan: Plan, keys: Iterable[str]) -> Plan:
    """Reduce a plan to these variables, their inputs, and those of their rules that can be checked."""
    selected = [(key, key) for key in keys]
    plan = restrict_plan(plan, selected)
    lacking = {other for other, entry in plan.entries.items() if _lacks_input(entry)}
    rules = tuple(rule for rule in plan.rules if lacking.isdisjoint(computed_from(plan.entries, inputs(rule.check))))
    return restrict_plan(plan._replace(rules=rules), selected)


def _lacks_input(entry: Entry) -> bool:
    """Return whether the entry still needs a value or a customer, so that its rules cannot be checked."""
    if entry.problem:
        return entry.problem.code == CUSTOMER_NEEDED
    source = entry.source
    return entry.variable.required and (source is None or (isinstance(source, Literal) and source.data is None))
