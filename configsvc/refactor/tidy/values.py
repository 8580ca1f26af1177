"""All the definitions of one variable, and whether changing some of them would alter any context.

Only the contexts that a changed definition is part of are compared, and of those only one for each combination of the
jobs, instances and customers that set the variable.

Where a value is written also decides whether it wins over a parent run's. That may change only if every parent would
pass the same value.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import NamedTuple

from configsvc.documents.layout import Place
from configsvc.documents.schemas import Schema
from configsvc.model.definitions import (
    CUSTOMER_LAYERS,
    Definition,
    Expression,
    Layer,
    Literal,
    Name,
    Origin,
    Template,
    inputs,
)
from configsvc.model.variables import Variable, applies, group_of
from configsvc.resolve.layers import conflicting_origins, is_inherited, override_places
from configsvc.resolve.parent_values import offers_and_takes
from configsvc.resolve.plan import Selection

Changes = Mapping[Place, Definition | None]
"""What each of some places would give the variable. None is nothing."""


class Inheritance(NamedTuple):
    """Both mappings list an environment among its own relatives."""

    ancestors: dict[str, list[str]]
    """Oldest first."""
    descendants: dict[str, list[str]]


class Outcome(NamedTuple):
    """What a context gets for a variable."""

    value: str | None
    has_conflict: bool = False
    is_customers_own: bool = False
    """This is only set where `per_customer` requires it."""


class _Overriders:
    """The jobs, instances and customers that set a variable in one environment or its ancestors."""

    def __init__(self, places: list[Place]) -> None:
        self._instances: dict[str | None, set[str | None]] = defaultdict(set)
        self._customers: dict[str | None, set[str | None]] = defaultdict(set)
        """By job. None stands for every job."""
        self._jobs: dict[str | None, set[str | None]] = defaultdict(set)
        """By customer. None stands for every customer."""
        for _, _, job, instance, customer in places:
            self._instances[job].add(instance)
            self._customers[job].add(customer)
            self._jobs[customer].add(job)

    def selections(self, environment: str, place: Place) -> Iterator[Selection]:
        """Yield a selection for each different way in which the place combines with the other overrides."""
        jobs = self._jobs[None] | self._jobs[place.customer] if place.customer else set(self._instances)
        for job in [place.job] if place.job else {None, *jobs}:
            customers = {place.customer} if place.customer else {None, *self._customers[None], *self._customers[job]}
            for instance in [place.instance] if place.instance else {None, *self._instances[job]}:
                yield from (Selection(environment, job, instance, customer) for customer in customers)


class Values:
    def __init__(
        self,
        schema: Schema,
        variable: Variable,
        default: Definition | None,
        inheritance: Inheritance,
        passed_values: Callable[["Values", str], set[Hashable]],
    ) -> None:
        """`passed_values` returns what any parent may pass to a variable in an environment."""
        self._passed_values = passed_values
        self.schema = schema
        self.variable = variable
        self.default = default
        self.written: dict[Place, Definition] = {}
        """The entries in files of values."""
        self.fallbacks: dict[Place, Definition] = {}
        """What the places get from fallbacks, including the places whose file replaces it."""
        self.is_in_rollout = False
        """Whether a rollout sets or reads it. An override that looks redundant may then matter, so all of them stay."""
        self._inheritance = inheritance
        self._overriders: dict[str, _Overriders] = {}
        self._by_environment: dict[str, list[Place]] = defaultdict(list)

    @property
    def effective(self) -> dict[Place, Definition]:
        """Return what each place gives the variable, from its file or from a fallback."""
        return self.fallbacks | self.written

    @property
    def definitions(self) -> list[Definition]:
        return [*filter(None, [self.default]), *self.fallbacks.values(), *self.written.values()]

    def add(self, place: Place, written: Definition | None, fallback: Definition | None) -> None:
        self._by_environment[place.environment].append(place)
        if written:
            self.written[place] = written
        if fallback:
            self.fallbacks[place] = fallback

    def is_own(self, place: Place) -> bool:
        """Return whether the place holds an environment's value, and not an override of it."""
        return place.layer is (Layer.JOB if self.schema.is_job else Layer.GROUP)

    def identity(self, definition: Definition | None) -> str | None:
        """Return a text that is the same for definitions that mean the same, even in different groups.

        It is a repr, because Python finds 1.5 equal to 1.50 and 1 equal to true, and a job does not.
        """
        if definition is None or (definition.source == Literal(None) and not self.variable.required):
            return None
        source, group = definition.source, self.variable.group
        if isinstance(source, Template | Expression):
            parts = [
                Name(part.key.removeprefix(group)) if isinstance(part, Name) and group_of(part.key) == group else part
                for part in source.parts
            ]
            return f"{type(source).__name__}{parts!r}"
        return repr((source, definition.fallback))

    def outcome(self, selection: Selection) -> Outcome:
        return self._outcome(self._stack(selection))

    def passed_values(self, environment: str, has_instances: bool) -> Iterator[Hashable]:
        """Yield the values that runs offer to their children, and the group's value, which those may replace."""
        if not applies(self.variable.environments, environment):
            return
        everyone = Place(environment, job=self.schema.name if self.schema.is_job else None)
        for selection in self._overriders_in(environment).selections(environment, everyone):
            winner = _winner(self._stack(selection))
            if offers_and_takes(self.variable, winner)[0] or selection == Selection(environment):
                yield self._as_passed(selection, winner)
                if has_instances:  # An instance may override the inputs of a formula.
                    yield self._as_passed(selection._replace(instance=""), winner)

    def _as_passed(self, selection: Selection, winner: Definition | None) -> Hashable:
        """Return what is equal only for the same value. A formula may have another result in each context."""
        return self.variable.type, self.identity(winner), selection if winner and inputs(winner.source) else None

    def _stack(
        self, selection: Selection, changes: Changes | None = None, default: Definition | None = None
    ) -> list[Definition]:
        """Return a selection's definitions, or those that it would have after these changes and with this default."""
        variable, stack = self.variable, [*filter(None, [default or self.default])]
        for name in self._inheritance.ancestors[selection.environment]:
            for place in (Place(name, variable.group), *override_places(selection, name)):
                if changes and place in changes:
                    found = changes[place]
                else:
                    found = self.written.get(place) or self.fallbacks.get(place)
                if found and (name == selection.environment or is_inherited(variable, found)):
                    stack.append(found)
        return stack

    def _outcome(self, stack: list[Definition]) -> Outcome:
        if not stack:
            return Outcome(None)
        is_customers_own = self.variable.per_customer and stack[-1].origin.layer in CUSTOMER_LAYERS
        return Outcome(self.identity(stack[-1]), conflicting_origins(stack) is not None, is_customers_own)

    def is_unchanged_by(self, changes: Changes, default: Definition | None = None) -> bool:
        """Return whether every context would get the same after these changes, and with this new default."""
        if self.is_in_rollout:
            return False
        places = {*changes}
        if default:
            group, job = (None, self.schema.name) if self.schema.is_job else (self.schema.name, None)
            places.update(Place(name, group, job) for name in self._inheritance.ancestors)
        return all(
            self._is_same(selection, self._stack(selection), self._stack(selection, changes, default))
            for place in places
            for name in self._inheritance.descendants[place.environment]
            if applies(self.variable.environments, name)
            for selection in self._overriders_in(name).selections(name, place)
        )

    def _is_same(self, selection: Selection, before: list[Definition], after: list[Definition]) -> bool:
        """Return whether a selection gets the same from both stacks, alone and as a parent or child."""
        if self._outcome(before) != self._outcome(after):
            return False
        if offers_and_takes(self.variable, _winner(before)) == offers_and_takes(self.variable, _winner(after)):
            return True
        return self._passed_values(self, selection.environment) <= {self._as_passed(selection, _winner(before))}

    def _overriders_in(self, environment: str) -> _Overriders:
        if environment not in self._overriders:
            lineage = self._inheritance.ancestors[environment]
            self._overriders[environment] = _Overriders([p for name in lineage for p in self._by_environment[name]])
        return self._overriders[environment]


def _winner(stack: list[Definition]) -> Definition | None:
    return stack[-1] if stack else None


def placed(definition: Definition, place: Place) -> Definition:
    """Return the definition as it would be at another place."""
    return definition._replace(origin=Origin(place.layer, environment=place.environment))
