"""A Plan holds the definitions of the variables that one runner gets. It is plain data that needs no Snapshot."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from configsvc.documents.schemas import ConnectionEntries, Load, Rule
from configsvc.model.definitions import Definition, Layer, Reading, Reference, Source, inputs, references
from configsvc.model.problems import Problem
from configsvc.model.variables import Variable

if TYPE_CHECKING:
    from configsvc.model.rollouts import StagesBegun

CUSTOMER_NEEDED = "customer-needed"
"""The problem code of an entry that has no value until a customer is selected."""


class Selection(NamedTuple):
    """Identifies the requested context. Without a job or groups, it selects every group of the environment."""

    environment: str
    job: str | None = None
    instance: str | None = None
    customer: str | None = None
    groups: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """Return the names that it was given, with the environment last."""
        return tuple(filter(None, (self.job, self.instance, *self.groups, self.customer, self.environment)))

    @property
    def label(self) -> str | None:
        """Describe the job, instance and customer for use in messages."""
        named = {"job": self.job, "instance": self.instance, "customer": self.customer}
        return ", ".join(f"{kind} {name}" for kind, name in named.items() if name) or None


class Entry(NamedTuple):
    variable: Variable
    definitions: tuple[Definition, ...]
    """The definitions in order of precedence. The last one wins."""
    problem: Problem | None = None
    """The reason why the variable has no value in spite of its definitions, such as a conflict between overrides."""

    @property
    def winner(self) -> Definition | None:
        return self.definitions[-1] if self.definitions else None

    @property
    def source(self) -> Source | None:
        return self.definitions[-1].source if self.definitions else None

    @property
    def is_given(self) -> bool:
        """Return whether a loaded file, the parent run or `--set` gave the value."""
        return bool(self.definitions) and self.definitions[-1].origin.layer >= Layer.LOAD


class Plan(NamedTuple):
    selection: Selection
    entries: dict[str, Entry]
    """The selected variables, their inputs, and the variables that their rules mention, by key."""
    selected: tuple[tuple[str, str], ...]
    """Pairs of the name that the runner sees and the key. Both names and keys may occur more than once."""
    rules: tuple[Rule, ...] = ()
    loads: tuple[Load, ...] = ()
    problems: tuple[Problem, ...] = ()
    readings: Mapping[Reference, Reading | Problem] = MappingProxyType({})
    """The results from the providers. The value of a reference that is missing here is unknown."""
    revision: int | None = None
    """The revision that the plan was made from, or None for the workspace's files."""
    connections: tuple[tuple[str, ConnectionEntries], ...] = ()
    """The name and `connection:` of each selected group that has one."""
    returns: tuple[Variable, ...] = ()
    os_variables: tuple[str, ...] = ()
    """The `returns` and `os_variables` of the job's schema."""
    seal_to: tuple[str, ...] = ()
    """The environment's public keys."""
    view_only: bool = False
    """Whether a server gave it to a caller who may not fetch. Its references and implicit loads are left unread."""
    state_versions: Mapping[str, int] = MappingProxyType({})
    """The version of each state variable that has been looked up, by key. It is 0 if nothing was ever stored."""
    stages: "StagesBegun | None" = None
    """The stages that it was planned with. None if its environment has no rollouts."""
    scoped_stages: bool = False
    """Whether a server left the rollouts outside its token's scope out of `stages`."""
    expires: datetime | None = None
    """When the first of the rollouts whose values it has ends."""
    time: datetime | None = None
    """The time that decided the stages, by the store's clock. These four fields are not in the plan's JSON."""

    @property
    def needs_state(self) -> bool:
        return any(entry.variable.state and self.lacks_state(key) for key, entry in self.entries.items())

    def lacks_state(self, key: str) -> bool:
        """Return whether this is a state variable of which only the starting value is known."""
        entry = self.entries.get(key)
        if entry is None or not entry.variable.state or key in self.state_versions:
            return False
        return entry.winner is None or entry.winner.origin.layer < Layer.STATE


def rollouts_in(plan: Plan) -> list[str]:
    """Return the names of the rollouts that supply a winning definition, in order."""
    origins = (entry.definitions[-1].origin for entry in plan.entries.values() if entry.definitions)
    return sorted({name for origin in origins if (name := origin.rollout)})


def computed_from(entries: Mapping[str, Entry], keys: Iterable[str]) -> dict[str, None]:
    """Return these keys and their direct and indirect inputs in depth-first order, skipping keys without an entry."""
    found: dict[str, None] = {}
    pending = list(keys)[::-1]
    while pending:
        key = pending.pop()
        if key not in found and key in entries:
            found[key] = None
            pending += inputs(entries[key].source)
    return found


def restrict_plan(plan: Plan, selected: Iterable[tuple[str, str]]) -> Plan:
    """Return a plan with only what these selected variables and their rules need."""
    selected = tuple(selected)
    needed = computed_from(plan.entries, (key for _, key in selected))
    rules = tuple(rule for rule in plan.rules if not (own := rule.subjects) or any(key in needed for key in own))
    needed |= computed_from(plan.entries, (key for rule in rules for key in inputs(rule.check)))
    return plan._replace(entries={key: plan.entries[key] for key in needed}, selected=selected, rules=rules)


def unread_references(plan: Plan, keys: Iterable[str]) -> list[Reference]:
    """Return the references that these values need and that have not been read. Overridden ones are left out."""
    needed = computed_from(plan.entries, keys)
    found = (reference for key in needed for reference in references(plan.entries[key].source))
    return [reference for reference in dict.fromkeys(found) if reference not in plan.readings]
