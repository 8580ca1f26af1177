"""Compute a recorded run's values again from its plan and its inputs, with whatever is secret by now concealed."""

from collections.abc import Iterable
from typing import NamedTuple

from configsvc.model.definitions import OnceSecret, references
from configsvc.model.runs import REFERENCE, SECRET, Input, RecordedRun, RunDetails
from configsvc.model.values import Value
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.order import evaluation_order
from configsvc.resolve.plan import Plan
from configsvc.resolve.recorded_inputs import with_inputs


class Reconstruction(NamedTuple):
    run: RecordedRun
    plan: Plan | None
    """The plan with the run's inputs. It is None if the run's documents are not available."""
    values: dict[str, Value]
    """The value of each of the plan's entries, by key, each after those that it is computed from."""
    names: dict[str, list[str]]
    """The names that the job got, by key."""
    given: dict[str, Input]
    """The inputs that replaced a variable's value, by key."""
    read: dict[str, Input]
    """The references that were read, by their text."""


def reconstruct(run: RecordedRun, plan: Plan | None, others: Iterable[Plan | None] = ()) -> Reconstruction:
    """Compute a run's values from its plan. What the plans in `others` mark secret is secret here too."""
    secrets = {name for each in (plan, *others) if each for name in _secret_names(each)}
    if plan:
        plan = _with_secrets(plan, secrets)
        secrets |= _secret_names(plan)
    inputs = [_concealed(given, secrets) for given in (run.details.inputs if run.details else ())]
    given = {each.name: each for each in inputs if each.source != REFERENCE}
    read = {each.name: each for each in inputs if each.source == REFERENCE}
    if plan is None:
        return Reconstruction(run, None, {}, {}, given, read)
    plan = with_inputs(plan, RunDetails(run.started, inputs))
    values = evaluate(plan, Stage.RUN, run.details.now if run.details else None).values
    names: dict[str, list[str]] = {}
    for name, key in plan.selected:
        if plan.entries[key].variable.export:
            names.setdefault(key, []).append(name)
    ordered = {key: values[key] for key in evaluation_order(plan.entries)[0]} | values
    return Reconstruction(run, plan, ordered, names, given, read)


def _secret_names(plan: Plan) -> set[str]:
    """Return the keys of the variables that are marked secret, and the references that they read."""
    found = set()
    for key, entry in plan.entries.items():
        if entry.variable.secret or isinstance(entry.winner, OnceSecret):
            found |= {key, *(str(reference) for reference in references(entry.source))}
    return found


def _with_secrets(plan: Plan, keys: set[str]) -> Plan:
    entries = dict(plan.entries)
    for key in keys & entries.keys():
        entry = entries[key]
        if not entry.variable.secret:
            entries[key] = entry._replace(definitions=tuple(OnceSecret(*each) for each in entry.definitions))
    return plan._replace(entries=entries)


def _concealed(given: Input, secrets: set[str]) -> Input:
    is_concealed = given.name in secrets and not (given.omitted or given.unset)
    return given._replace(value=None, omitted=SECRET) if is_concealed else given
