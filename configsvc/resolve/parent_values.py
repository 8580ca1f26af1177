"""Decide which values a run passes to its child runs, and which variables of a child receive them.

A group's variable is passed only to the same `group.name`, and a job's own variable only to a job's own variable
with the same exported name.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from configsvc.model.data import as_json
from configsvc.model.definitions import CUSTOMER_LAYERS, Definition, Layer, Literal, Reading
from configsvc.model.problems import Problem
from configsvc.model.values import Value
from configsvc.model.variables import JOB, Variable, group_of
from configsvc.resolve.plan import Entry, Plan, computed_from

GIVEN, PARAMETERS, ALL, NONE = INHERIT = ("given", "parameters", "all", "none")

_SAME_FOR_EVERY_JOB = (Layer.DEFAULT, Layer.GROUP, Layer.CUSTOMER)


class Passed(NamedTuple):
    """A value that a run passes to its children."""

    key: str
    value: Reading
    secret: bool = False
    stamp: int = 0
    """When the value was set. The later of two values wins. It is 0 for a value from the files."""
    parameter: bool = False
    job: str | None = None
    """The job whose context the value comes from."""
    is_variable: bool = False
    """Whether the value was set with `ctx var set`."""
    customer: str | None = None
    """The customer of the run that set the value."""
    is_customers_own: bool = False
    """Whether the variable is customer-specific in the run that set it."""
    omitted: str | None = None
    """For a value from `ctx var set`, why the records of runs must leave it out."""

    def reaches(self, customer: str | None, is_customers_own: bool) -> bool:
        """Return whether a run may receive this. A value that either run has per customer never goes to another."""
        return self.customer in (None, customer) or not (self.is_customers_own or is_customers_own)


def is_customers_own(entry: Entry) -> bool:
    return entry.variable.per_customer or any(found.origin.layer in CUSTOMER_LAYERS for found in entry.definitions)


def passed_key(variable: Variable) -> str:
    """Return the key that identifies a variable among the runs of a tree."""
    return variable.qualified_name if variable.group == JOB else variable.key


def to_passed(value: Value, stamp: int, job: str | None) -> Passed:
    data, variable = value.reveal(), value.variable
    if variable.type == "json" and isinstance(data, str):
        data = as_json(data)  # The child parses text as JSON.
    return Passed(passed_key(variable), Reading(data), value.secret, stamp, variable.parameter, job)


def is_worth_passing(value: Value, stamp: int) -> bool:
    """Return whether to pass a value. A child computes a shared one itself, with its own inputs and credentials."""
    if stamp or value.definition is None or value.reveal() is None or value.variable.state:
        return bool(stamp)
    return is_jobs_own(value.variable, value.definition)


def is_jobs_own(variable: Variable, definition: Definition) -> bool:
    return variable.group == JOB or definition.origin.layer not in _SAME_FOR_EVERY_JOB


def offered_values(passed: Iterable[Passed], inherit: str) -> list[Passed]:
    """Return the values that the `inherit` mode lets through, oldest first."""
    allowed = (item for item in passed if inherit != PARAMETERS or item.parameter or item.is_variable)
    return [] if inherit == NONE else sorted(allowed, key=lambda item: item.stamp)


def accepted_values(passed: Sequence[Passed], plan: Plan, inherit: str) -> list[Passed]:
    """Return the passed values that this plan accepts, each with the key that it has in the plan."""
    found, entries = [], _by_passed_key(plan) if passed else {}
    for item in passed:
        own = f"{JOB}.{item.key}"
        key = own if item.is_variable and item.key not in entries else item.key
        if (entry := entries.get(key)) and item.reaches(plan.selection.customer, is_customers_own(entry)):
            is_meant = group_of(key) != JOB or entry.variable.parameter or item.job == plan.selection.job
            if inherit == ALL or item.parameter or item.is_variable or (item.stamp and is_meant):
                found.append(item._replace(key=entry.variable.key))
    return found


def _by_passed_key(plan: Plan) -> dict[str, Entry]:
    return {passed_key(entry.variable): entry for entry in plan.entries.values()}


def not_taken_warnings(passed: Sequence[Passed], plan: Plan) -> list[Problem]:
    """Warn about each variable that was set as a job's own while this plan gets that name from a group."""
    written = {item.key for item in passed if item.is_variable}
    entries = _by_passed_key(plan) if written else {}
    return [
        Problem(
            "variable-not-taken",
            f"`ctx var set {name}` did not change it, since that set {JOB}.{name}.",
            f"To change it, write `ctx var set {key}=VALUE`.",
            variable=key,
            warning=True,
        )
        for name, key in plan.selected
        if f"{JOB}.{name}" in written and f"{JOB}.{name}" not in entries and key not in written
    ]


def child_value_wins(item: Passed, entries: Mapping[str, Entry]) -> bool:
    """Return whether the child keeps its value. The parent's files never win over its overrides or its state."""
    if item.stamp:
        return False
    entry, needed = entries[item.key], computed_from(entries, [item.key])
    return _keeps_own_value(entry.variable, entry.winner) or any(entries[key].variable.state for key in needed)


def offers_and_takes(variable: Variable, winner: Definition | None) -> tuple[bool, bool]:
    """Return whether a run offers its value from the files to children, and whether it takes such a parent's value."""
    offers = winner is not None and winner.source != Literal(None) and is_jobs_own(variable, winner)
    return offers and not variable.state, not (variable.locked or variable.state or _keeps_own_value(variable, winner))


def _keeps_own_value(variable: Variable, winner: Definition | None) -> bool:
    is_overridden = winner is not None and Layer.JOB <= winner.origin.layer <= Layer.LOAD
    return is_overridden or variable.per_customer
