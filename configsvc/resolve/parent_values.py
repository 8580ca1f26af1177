"""What passes from a run to its children, and which of a child's variables takes it.

A group's variable passes only to the same `group.name`, and a job's own only to a job's own.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from configsvc.model.data import as_json
from configsvc.model.definitions import Layer, Reading
from configsvc.model.problems import Problem
from configsvc.model.values import Value
from configsvc.model.variables import JOB, group_of
from configsvc.resolve.plan import Entry, Plan

GIVEN, PARAMETERS, ALL, NONE = INHERIT = ("given", "parameters", "all", "none")

_SAME_FOR_EVERY_JOB = (Layer.DEFAULT, Layer.GROUP, Layer.CUSTOMER)
_OF_A_CUSTOMER = (Layer.CUSTOMER, Layer.CUSTOMER_JOB)


class Passed(NamedTuple):
    key: str
    value: Reading
    secret: bool = False
    stamp: int = 0
    """When it was given, which decides between two. 0 for a value from the files."""
    parameter: bool = False
    job: str | None = None
    """Whose context it is from."""
    is_variable: bool = False
    """It was set with `ctx var set`."""
    customer: str | None = None
    """For whom the run that set it was."""
    is_customers_own: bool = False
    """In the context of the run that set it."""

    def reaches(self, customer: str | None, is_customers_own: bool) -> bool:
        """What is a customer's own, for the writer or for the reader, never goes to another."""
        return self.customer in (None, customer) or not (self.is_customers_own or is_customers_own)


def is_customers_own(entry: Entry) -> bool:
    return entry.variable.per_customer or any(found.origin.layer in _OF_A_CUSTOMER for found in entry.definitions)


def passed_of(value: Value, stamp: int, job: str | None) -> Passed:
    data, variable = value.reveal(), value.variable
    if variable.type == "json" and isinstance(data, str):
        data = as_json(data)  # The taker reads text as JSON.
    return Passed(variable.key, Reading(data), value.secret, stamp, variable.parameter, job)


def is_worth_passing(value: Value, stamp: int) -> bool:
    """What a child would find in the files anyway, it computes from its own inputs, with its own credentials."""
    if stamp or value.definition is None or value.reveal() is None:
        return bool(stamp)
    return value.variable.group == JOB or value.definition.origin.layer not in _SAME_FOR_EVERY_JOB


def offered(passed: Iterable[Passed], inherit: str) -> list[Passed]:
    """The oldest first."""
    kept = (item for item in passed if inherit != PARAMETERS or item.parameter or item.is_variable)
    return [] if inherit == NONE else sorted(kept, key=lambda item: item.stamp)


def taken(passed: Iterable[Passed], plan: Plan, inherit: str) -> list[Passed]:
    """Those that this plan takes, each under its key there."""
    found = []
    for item in passed:
        own = f"{JOB}.{item.key}"
        key = own if item.is_variable and item.key not in plan.entries else item.key
        if (entry := plan.entries.get(key)) and item.reaches(plan.selection.customer, is_customers_own(entry)):
            is_meant = group_of(key) != JOB or entry.variable.parameter or item.job == plan.selection.job
            if inherit == ALL or item.parameter or item.is_variable or (item.stamp and is_meant):
                found.append(item._replace(key=key))
    return found


def missed(passed: Sequence[Passed], plan: Plan) -> list[Problem]:
    """A warning for each variable that is set as a job's own, while this plan has the name from a group."""
    written = {item.key for item in passed if item.is_variable}
    return [
        Problem(
            "variable-not-taken",
            f"`ctx var set {name}` did not change it, since that set {JOB}.{name}.",
            f"To change it, write `ctx var set {key}=VALUE`.",
            variable=key,
            warning=True,
        )
        for name, key in plan.selected
        if f"{JOB}.{name}" in written and f"{JOB}.{name}" not in plan.entries and key not in written
    ]


def gives_way(item: Passed, entries: Mapping[str, Entry]) -> bool:
    """What the files say for the parent does not beat what they say for the child."""
    entry = entries[item.key]
    is_overridden = entry.winner is not None and Layer.JOB <= entry.winner.origin.layer <= Layer.LOAD
    return not item.stamp and (is_overridden or entry.variable.per_customer)
