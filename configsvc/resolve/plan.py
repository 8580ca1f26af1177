"""A Plan: the winning definitions for one runner. It is plain data, and complete without the Snapshot."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from configsvc.documents.schemas import Load, Rule
from configsvc.model.definitions import Definition, Reading, Reference, Source, inputs, references
from configsvc.model.problems import Problem
from configsvc.model.variables import Variable

CUSTOMER_NEEDED = "customer-needed"
"""The code of an entry's problem that naming a customer would solve."""


class Selection(NamedTuple):
    """Whose context is asked for. With neither a job nor groups, it is every group of the environment."""

    environment: str
    job: str | None = None
    instance: str | None = None
    customer: str | None = None
    groups: tuple[str, ...] = ()

    @property
    def label(self) -> str | None:
        """Its job, instance and customer, for people."""
        named = {"job": self.job, "instance": self.instance, "customer": self.customer}
        return ", ".join(f"{kind} {name}" for kind, name in named.items() if name) or None


class Entry(NamedTuple):
    variable: Variable
    definitions: tuple[Definition, ...]
    """In order of precedence: the last one wins."""
    problem: Problem | None = None
    """Why the layers give no answer, whatever the definitions say."""

    @property
    def winner(self) -> Definition | None:
        return self.definitions[-1] if self.definitions else None

    @property
    def source(self) -> Source | None:
        return self.definitions[-1].source if self.definitions else None


class Plan(NamedTuple):
    selection: Selection
    entries: dict[str, Entry]
    """By key: what was selected, what that is computed from, and what its rules mention."""
    selected: tuple[tuple[str, str], ...]
    """The name that a runner knows, and the key. A name may stand twice, and so may a key."""
    rules: tuple[Rule, ...] = ()
    loads: tuple[Load, ...] = ()
    problems: tuple[Problem, ...] = ()
    readings: Mapping[Reference, Reading | Problem] = MappingProxyType({})
    """What the providers gave. A reference that is not here is unknown."""
    revision: int | None = None
    """None for the files."""
    connections: tuple[tuple[str, tuple[tuple[str, str], ...]], ...] = ()
    """Each selected group that has a `connection:`, with that."""
    returns: tuple[Variable, ...] = ()
    os_variables: tuple[str, ...] = ()
    """As in the job's schema."""


def computed_from(entries: Mapping[str, Entry], keys: Iterable[str]) -> dict[str, None]:
    """These keys and everything that their values are computed from, as far as the entries have them."""
    found: dict[str, None] = {}
    waiting = list(keys)[::-1]
    while waiting:
        key = waiting.pop()
        if key not in found and key in entries:
            found[key] = None
            waiting += inputs(entries[key].source)
    return found


def narrowed(plan: Plan, selected: Iterable[tuple[str, str]]) -> Plan:
    """The plan without what these selected variables and their rules do not need."""
    selected = tuple(selected)
    needed = computed_from(plan.entries, (key for _, key in selected))
    rules = tuple(rule for rule in plan.rules if not (own := rule.subjects) or any(key in needed for key in own))
    needed |= computed_from(plan.entries, (key for rule in rules for key in inputs(rule.check)))
    return plan._replace(entries={key: plan.entries[key] for key in needed}, selected=selected, rules=rules)


def unread(plan: Plan, keys: Iterable[str]) -> list[Reference]:
    """The references that these values still wait for. One that lost to a later layer is not among them."""
    needed = computed_from(plan.entries, keys)
    found = (reference for key in needed for reference in references(plan.entries[key].source))
    return [reference for reference in dict.fromkeys(found) if reference not in plan.readings]
