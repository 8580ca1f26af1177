"""Plan the edits after which one environment's runners get what another's get. Nothing here writes.

Edits are tried against the real layers, one variable at a time, and a variable that cannot be made right is left
whole. Where an override that stays meets one that comes, neither is chosen: validating the result reports it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from typing import NamedTuple, TypeAlias

from configsvc.documents.layout import Place
from configsvc.documents.schemas import Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_reader import Settings
from configsvc.documents.yaml.editing import Editable
from configsvc.model.data import as_json
from configsvc.model.definitions import Definition, Expression, Layer, Literal, Origin, Template, is_inheritable
from configsvc.model.problems import Problem, refuse_errors
from configsvc.model.variables import JOB, Variable, applies
from configsvc.resolve.layers import Layers
from configsvc.resolve.plan import Entry, Selection
from configsvc.resolve.validate import validate
from configsvc.review.diff.sides import Who
from configsvc.review.variable_names import keys_named

# An environment as its files state it: who overrides each variable, which definition wins, and how it is spelled.

NO_VALUE = Definition(Literal(None), Origin(Layer.DEFAULT))


class Subject(NamedTuple):
    key: str
    job: str
    """Whose own variable it is, or empty."""


class Scratch(Snapshot):
    """The same documents, with definitions that may be changed in place."""

    def __init__(self, original: Snapshot) -> None:
        super().__init__(original.documents)
        self._original = original
        for reader in ("group", "job", "defaults"):
            setattr(self, reader, getattr(original, reader))
        self._copies: dict[Place, Settings] = {}

    def settings(self, place: Place) -> Settings:
        if place not in self._copies:
            self._copies[place] = Settings(dict(self._original.settings(place).definitions))
        return self._copies[place]


class Written:
    def __init__(self, snapshot: Snapshot, environment: str) -> None:
        self.snapshot = snapshot
        self.environment = snapshot.environment(environment).name
        self.lineage, self._problems = snapshot.lineage(environment)
        self.customers = set(snapshot.customers(environment))
        self._layers = cache(lambda context: Layers(snapshot, Selection(self.environment, *context)))
        self._document = cache(lambda file: Editable(file, snapshot.documents.read(file)))
        self.variables: dict[Subject, tuple[Schema, Variable]] = {
            Subject(variable.key, schema.name if schema.is_job else ""): (schema, variable)
            for schema in snapshot.groups() + snapshot.jobs()
            for variable in schema.variables.values()
            if applies(variable.environments, self.environment) and applies(schema.environments, self.environment)
        }
        self.overriders: dict[Subject, set[Who]] = defaultdict(set)
        self._places = {snapshot.layout.path(p.stem): p for name in self.lineage for p in snapshot.places(name)}
        for place in (place for place in self._places.values() if not place.group):
            for key in snapshot.settings(place).definitions:
                owner = place.job if key.startswith(f"{JOB}.") else None
                self.overriders[Subject(key, owner or "")].add(Who(place.job, place.instance, place.customer))

    def problems(self, keys: Collection[str]) -> Iterator[Problem]:
        """What is misspelt in a declaration may be the very option that keeps a value in its environment."""
        yield from self._problems
        for schema in self.snapshot.groups() + self.snapshot.jobs():
            yield from (problem for problem in schema.problems if not schema.readable or problem.variable in keys)
        for settings in map(self.snapshot.settings, self._places.values()):
            yield from () if settings.readable else settings.problems

    def entry(self, subject: Subject, context: Who) -> Entry:
        return self._layers(context).entry(*self.variables[subject])

    def winner(self, subject: Subject, context: Who) -> Definition:
        return (self.entry(subject, context).winner if subject in self.variables else None) or NO_VALUE

    def has_job(self, job: str | None) -> bool:
        schema = self.snapshot.job(job or "")
        return job is None or (schema is not None and applies(schema.environments, self.environment))

    def has_instance(self, context: Who) -> bool:
        return not context.instance or context.instance in self.snapshot.instances(self.environment, context.job or "")

    def text(self, variable: Variable, definition: Definition) -> str:
        """A definition as its file spells it."""
        layer, file, _, _ = definition.origin
        if file is None:
            return "null"
        document = self._document(file)
        if layer is Layer.DEFAULT:
            return document.source(("variables", variable.name, "default"))
        if layer is Layer.GROUP:
            return document.source((variable.name,))
        scope = self.snapshot.scope(job=self.snapshot.job(self._places[file].job or ""))
        written = (name for name in document.data if name.endswith(variable.name))
        return document.source((next(name for name in written if scope.find(name) == variable.key),))


REASONS = {
    "per-environment": "Each environment has its own (per_environment)",
    "secret": "A secret, or a reference to Vault",
    "distinct": "No two environments may share it (distinct)",
    "not-in-source": "The variable, job, instance or customer does not exist in {source}",
    "not-in-target": "The variable or job does not exist in {target}",
    "new-customer": "{target} has no such customer; `ctx set --customer` adds one",
    "per-customer": "The customer states no value of its own in {source}",
    "inherited-override": "{target} inherits an override that its own files cannot cancel",
    "other-inputs": "Computed from values that still differ",
    "not-chosen": "Not chosen",
}

_FOR_CUSTOMER = (Layer.CUSTOMER, Layer.CUSTOMER_JOB)

Only: TypeAlias = Mapping[str, Collection[Who]]
"""By variable, the only contexts to promote. A variable that is not listed is promoted with all its overrides."""


class Edit(NamedTuple):
    place: Place
    variable: Variable
    text: str | None
    """One line of YAML. None takes the entry out."""


class Left(NamedTuple):
    """A difference that stays."""

    variable: str
    context: Who
    reason: str
    """A key of REASONS."""


class Promotion(NamedTuple):
    edits: list[Edit]
    left: list[Left]
    keys: set[str]
    """All the variables that were asked for."""


def plan(
    source: Snapshot, start: str, target: Snapshot, end: str, names: Collection[str] | None, only: Only | None = None
) -> Promotion:
    """From the environment `start` of one snapshot to `end` of another, which may be the same. None names everything.

    Raises Refusal for an unknown name, and where a problem leaves in doubt what is to be copied or replaced.
    """
    offered, before, trial = Written(source, start), Written(target, end), Written(Scratch(target), end)
    keys = keys_named([*source.group_names, *target.group_names, JOB] if names is None else names, source, target)
    subjects = sorted(s for s in {*offered.variables, *before.variables} if s.key in keys)
    promoters = [_Promoter(subject, offered, before, trial, (only or {}).get(subject.key)) for subject in subjects]
    copied = {promoter.subject.key for promoter in promoters if not promoter.barred}
    refuse_errors(p for p in validate(source, [start]) if p.variable is None or p.variable in copied)
    refuse_errors([*offered.problems(keys), *before.problems(keys)])
    edits = [edit for promoter in promoters for edit in promoter.run()]
    return Promotion(edits, [left for promoter in promoters for left in promoter.left], keys)


class _Goal(NamedTuple):
    definition: Definition
    side: Written


class _Promoter:
    """One variable, in every context where either side may give it a value of its own."""

    def __init__(
        self, subject: Subject, offered: Written, before: Written, trial: Written, chosen: Collection[Who] | None
    ) -> None:
        self.subject, self._offered, self._before, self._trial = subject, offered, before, trial
        self._declared = [side.variables[subject][1] for side in (offered, before) if subject in side.variables]
        self._variable = self._declared[-1]
        self._base = Who(subject.job or None)
        self._stated = {self._base, *offered.overriders[subject], *before.overriders[subject]}
        self._chosen = chosen
        self._stated.update(context for context in chosen or () if self._exists(context))
        self._written: dict[Place, _Goal] = {}
        self.barred = self._bar()
        self.left: list[Left] = []

    def run(self) -> list[Edit]:
        if self.barred:
            if self.barred.startswith("not-in") or any(map(self._differs, self._stated)):
                self._leave(self._base, self.barred)
            return []
        goals = {context: goal for context in self._contexts() if (goal := self._goal(context))}
        if all(self._is_met(*goal) and not self._adds_instance(*goal) for goal in goals.items()):
            return []
        places = dict.fromkeys(map(self._place, goals))
        # Stating the value in the environment itself hides all that it inherits, so that is the second choice.
        for hiding in (False, True):
            for context, goal in goals.items():
                self._meet(context, goal, force=hiding and context == self._base)
            if all(self._is_met(*goal) for goal in goals.items()):
                return [edit for place in places if (edit := self._edit(place))]
            for place in places:
                self._restore(place)
        self._leave(self._base, "inherited-override")
        return []

    def _bar(self) -> str | None:
        """Why none of it is copied. An old revision's schema counts as much as today's."""
        bars = {
            "not-in-source": self.subject not in self._offered.variables,
            "not-in-target": self.subject not in self._before.variables,
            "secret": self._was_secret() or any(variable.secret for variable in self._declared),
            "per-environment": any(variable.per_environment for variable in self._declared),
            "distinct": any(variable.distinct for variable in self._declared),
        }
        return next((reason for reason, holds in bars.items() if holds), None)

    def _was_secret(self) -> bool:
        return any(side.snapshot.was_secret(self._variable, self.subject.job) for side in (self._offered, self._before))

    def _contexts(self) -> list[Who]:
        """In order of precedence, since what each needs depends on those below it."""
        jobs = {context._replace(customer=None) for context in self._stated if context.job}
        customers = {context.customer for context in self._stated if context.customer}
        contexts = self._stated | {
            job._replace(customer=customer)
            for job in jobs | {Who(job.job) for job in jobs}
            for customer in customers
            if not self._stated.isdisjoint([Who(customer=customer), Who(job.job, None, customer)])
        }
        return sorted(contexts, key=lambda c: (self._place(c).layer, c.instance or "", c.job or "", c.customer or ""))

    def _goal(self, context: Who) -> _Goal | None:
        """What the context is to get. None where it just follows the layers below."""
        if self._variable.per_customer and not context.customer:
            return None
        offered, had = (side.winner(self.subject, context) for side in (self._offered, self._before))
        reason = self._obstacle(context, offered, had)
        if reason is None:
            return _Goal(offered, self._offered)
        layer = None if context.instance and context.customer else self._place(context).layer
        is_stated = context == self._base or layer in (offered.origin.layer, had.origin.layer)
        if is_stated and (reason == "new-customer" or self._differs(context)):
            self._leave(context, reason)
        # What stays may be inherited, and then has to be repeated if a new value would hide it.
        return _Goal(had, self._before) if had.origin.layer is layer and self._before.has_job(context.job) else None

    def _obstacle(self, context: Who, offered: Definition, had: Definition) -> str | None:
        source, target = self._offered, self._before
        if context.customer and context.customer not in target.customers:
            return "new-customer"
        if not target.has_job(context.job):
            return "not-in-target"
        if (
            not source.has_job(context.job)
            or (had.origin.layer in _FOR_CUSTOMER and context.customer not in source.customers)
            or (had.origin.layer is Layer.INSTANCE and not source.has_instance(context))
        ):
            return "not-in-source"
        if not (is_inheritable(offered.source) and is_inheritable(had.source)):
            return "secret"
        if any(variable.per_customer for variable in self._declared) and offered.origin.layer not in _FOR_CUSTOMER:
            return "per-customer"
        return "not-chosen" if self._chosen is not None and context not in self._chosen else None

    def _exists(self, context: Who) -> bool:
        """Returns whether the target has this context, and this variable could be set for it."""
        target = self._before
        return (
            self.subject.job in ("", context.job)
            and target.has_job(context.job)
            and (not context.instance or bool(context.job and target.has_instance(context)))
            and (not context.customer or context.customer in target.customers)
        )

    def _meet(self, context: Who, goal: _Goal, force: bool) -> None:
        place, origin = self._place(context), goal.definition.origin
        own = self._trial.snapshot.settings(place).definitions
        if not (force or self._adds_instance(context, goal)):
            is_base_or_mixed = context == self._base or bool(context.instance and context.customer)
            if self._is_met(context, goal) and (origin.layer is place.layer or is_base_or_mixed):
                return
            if origin.layer is not place.layer or origin.environment in self._trial.lineage[:-1]:
                own.pop(self.subject.key, None)
                if self._is_met(context, goal):
                    return
        own[self.subject.key] = goal.definition._replace(origin=Origin(place.layer, environment=place.environment))
        self._written[place] = goal

    def _is_met(self, context: Who, goal: _Goal) -> bool:
        entry = self._trial.entry(self.subject, context)
        return entry.problem is None and _meaning(entry.winner or NO_VALUE) == _meaning(goal.definition)

    def _adds_instance(self, context: Who, goal: _Goal) -> bool:
        is_its_own = goal.definition.origin.layer is Layer.INSTANCE and not context.customer
        return is_its_own and not self._before.has_instance(context)

    def _differs(self, context: Who) -> bool:
        offered, had = (side.winner(self.subject, context) for side in (self._offered, self._before))
        return _meaning(offered) != _meaning(had)

    def _edit(self, place: Place) -> Edit | None:
        old, new = (s.snapshot.settings(place).definitions.get(self.subject.key) for s in (self._before, self._trial))
        if new is None:
            return Edit(place, self._variable, None) if old else None
        if old and _meaning(old) == _meaning(new):
            return None
        definition, side = self._written[place]
        return Edit(place, self._variable, side.text(self._variable, definition))

    def _restore(self, place: Place) -> None:
        own = self._trial.snapshot.settings(place).definitions
        own.pop(self.subject.key, None)
        if old := self._before.snapshot.settings(place).definitions.get(self.subject.key):
            own[self.subject.key] = old

    def _place(self, context: Who) -> Place:
        """The target's file with the last word in a context."""
        job, instance, customer = context
        group = None if job or customer else self._variable.group
        return Place(self._before.environment, group, job, None if customer else instance, customer)

    def _leave(self, context: Who, reason: str) -> None:
        self.left.append(Left(self.subject.key, context, reason))


def _meaning(definition: Definition) -> object:
    """Equal for definitions that give the same. As JSON, `1.0` is not `1.00` and `1` is not `true`."""
    source, _, fallback = definition
    if isinstance(source, Literal):
        return as_json(source.data)
    if isinstance(source, Template | Expression):
        return type(source), source.parts
    return source, fallback and as_json(fallback.data)
