"""Plan the edits that give one environment's runners the values of another environment. Nothing here writes files.

The edits for each variable are tried on a copy of the real layers. If they do not give the right values, the variable
is skipped entirely. If an existing override conflicts with a promoted one, validating the result reports that.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from typing import NamedTuple, TypeAlias

from configsvc.documents.entries import Entries
from configsvc.documents.layout import Place
from configsvc.documents.schemas import Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_reader import Settings
from configsvc.documents.views import SnapshotView
from configsvc.documents.yaml.editing import Editable
from configsvc.model.data import as_json
from configsvc.model.definitions import (
    CUSTOMER_LAYERS,
    Definition,
    Expression,
    Layer,
    Literal,
    Origin,
    Template,
    inputs,
    is_inheritable,
)
from configsvc.model.problems import Problem, Refusal, refuse_errors
from configsvc.model.variables import JOB, Variable, applies
from configsvc.resolve.layers import Layers
from configsvc.resolve.plan import Entry, Selection
from configsvc.resolve.select import check_selection, selected_variables
from configsvc.resolve.validate import validate
from configsvc.review.diff.sides import Who
from configsvc.review.variable_names import keys_named

REASONS = {
    "per-environment": "Each environment has its own (per_environment)",
    "secret": "A secret, or a reference to one",
    "distinct": "No two environments may share it (distinct)",
    "not-in-source": "The variable, job, instance or customer does not exist in {source}",
    "not-in-target": "The variable or job does not exist in {target}",
    "new-customer": "{target} has no such customer; `ctx set --customer` adds one",
    "per-customer": "The customer has no value of its own in {source}",
    "inherited-override": "{target} inherits an override that its own files cannot cancel",
    "shared-override": "An override that other jobs or customers share is in the way",
    "other-inputs": "Computed from values that still differ",
    "not-chosen": "Not chosen",
}

_NO_VALUE = Definition(Literal(None), Origin(Layer.DEFAULT))

EVERYONE = Who()

ChosenContexts: TypeAlias = Mapping[str, Collection[Who]]
"""For each variable, the only contexts to promote. A variable that is not listed is promoted with all its overrides."""


class Edit(NamedTuple):
    place: Place
    variable: Variable
    text: str | None
    """The value as one line of YAML, or None to remove the entry."""


class Skipped(NamedTuple):
    """A difference that is not promoted."""

    variable: str
    context: Who
    reason: str
    """A key of REASONS."""


class Promotion(NamedTuple):
    edits: list[Edit]
    skipped: list[Skipped]
    keys: set[str]
    """All the variables that were asked for. For one job, only those that it needs."""


def plan_promotion(
    source: Snapshot,
    start: str,
    target: Snapshot,
    end: str,
    names: Collection[str] | None,
    only: ChosenContexts | None = None,
    owner: Who = EVERYONE,
) -> Promotion:
    """Plan a promotion from `start` in `source` to `end` in `target`. If `names` is None, promote every variable.

    With an `owner`, only the files of that job or customer change, so a shared value becomes its override.
    Raise Refusal for an unknown name, or if a problem makes it unclear what would be copied or replaced.
    """
    source_files, target_files, trial = (
        _EnvironmentFiles(source, start),
        _EnvironmentFiles(target, end),
        _EnvironmentFiles(_ScratchView(target), end),
    )
    keys = keys_named([*source.group_names, *target.group_names, JOB] if names is None else names, source, target)
    for side in (source_files, target_files) if owner != EVERYONE else ():
        check_selection(side.snapshot, Selection(side.environment, *owner))
    if owner.job:
        needed = source_files.needed_by(owner) | target_files.needed_by(owner)
        if unused := [name for name in names or () if needed.isdisjoint(keys_named([name], source, target))]:
            message = f"The job {owner.job} does not use {', '.join(unused)}."
            raise Refusal(Problem("not-used", message, "Name only what it uses, or nothing to promote all of that."))
        keys &= needed
    promoters = [
        _Promoter(subject, source_files, target_files, trial, (only or {}).get(subject.key), owner)
        for subject in sorted({*source_files.variables, *target_files.variables})
        if subject.key in keys and within(Who(subject.job or None), owner) is not None
    ]
    copied = {promoter.subject.key for promoter in promoters if not promoter.blocked_by}
    refuse_errors(p for p in validate(source, [start]) if p.variable is None or p.variable in copied)
    refuse_errors([*source_files.problems(keys), *target_files.problems(keys)])
    edits = [edit for promoter in promoters for edit in promoter.run()]
    return Promotion(edits, [skip for promoter in promoters for skip in promoter.skipped], keys)


def within(context: Who, owner: Who) -> Who | None:
    """Narrow a context to a job and a customer. Return None if it is another job's or customer's."""
    names = (owner.job, context.job), (owner.customer, context.customer)
    if any(own and other and own != other for own, other in names):
        return None
    return Who(owner.job or context.job, context.instance, owner.customer or context.customer)


class _Subject(NamedTuple):
    key: str
    job: str
    """The job that declares the variable, or empty for a group's variable."""


class _ScratchView(SnapshotView):
    """A view of a Snapshot whose definitions can be changed in place without affecting the original."""

    def __init__(self, original: Snapshot) -> None:
        super().__init__(original, original.documents)
        self._copies: dict[Place, Settings] = {}

    def settings(self, place: Place) -> Settings:
        if place not in self._copies:
            self._copies[place] = Settings(dict(self._whole.settings(place).definitions))
        return self._copies[place]


class _EnvironmentFiles:
    """The files of one environment: who overrides each variable, which definition wins, and its text."""

    def __init__(self, snapshot: Snapshot, environment: str) -> None:
        self.snapshot = snapshot
        self.environment = snapshot.environment(environment).name
        self.lineage, self._problems = snapshot.lineage(environment)
        self.customers = set(snapshot.customers(environment))
        self._layers = cache(lambda context: Layers(snapshot, Selection(self.environment, *context)))
        self.fallback_at = cache(snapshot.fallback_at)
        self._entries = cache(lambda file: Entries(snapshot, Editable(file, snapshot.documents.read(file))))
        self.variables: dict[_Subject, tuple[Schema, Variable]] = {
            _Subject(variable.key, schema.name if schema.is_job else ""): (schema, variable)
            for schema in snapshot.groups() + snapshot.jobs()
            for variable in schema.variables.values()
            if applies(variable.environments, self.environment) and applies(schema.environments, self.environment)
        }
        self.overriders: dict[_Subject, set[Who]] = defaultdict(set)
        self._places = [place for name in self.lineage for place in snapshot.places(name)]
        for place in (place for place in self._places if not place.group):
            for key in snapshot.settings(place).definitions:
                owner = place.job if key.startswith(f"{JOB}.") else None
                self.overriders[_Subject(key, owner or "")].add(Who(place.job, place.instance, place.customer))

    def problems(self, keys: Collection[str]) -> Iterator[Problem]:
        """Yield the problems that block a promotion. A misspelt option may be the one that keeps a value local."""
        yield from self._problems
        for schema in self.snapshot.groups() + self.snapshot.jobs():
            yield from (problem for problem in schema.problems if not schema.readable or problem.variable in keys)
        for settings in map(self.snapshot.settings, self._places):
            yield from () if settings.readable else settings.problems

    def needed_by(self, owner: Who) -> set[str]:
        """Return the variables that a job gets, and those that they are computed from in any of its contexts."""
        pending = [v.key for _, v in selected_variables(self.snapshot, Selection(self.environment, owner.job))]
        found: set[str] = set()
        while pending:
            if (key := pending.pop()) not in found:
                found.add(key)
                subject = _Subject(key, (owner.job or "") if key.startswith(f"{JOB}.") else "")
                for context in filter(None, (within(each, owner) for each in (owner, *self.overriders[subject]))):
                    pending += inputs(self.winner(subject, context).source)
        return found

    def entry(self, subject: _Subject, context: Who) -> Entry:
        return self._layers(context).entry(*self.variables[subject])

    def winner(self, subject: _Subject, context: Who) -> Definition:
        return (self.entry(subject, context).winner if subject in self.variables else None) or _NO_VALUE

    def has_job(self, job: str | None) -> bool:
        schema = self.snapshot.job(job or "")
        return job is None or (schema is not None and applies(schema.environments, self.environment))

    def has_instance(self, context: Who) -> bool:
        return not context.instance or context.instance in self.snapshot.instances(self.environment, context.job or "")

    def text(self, variable: Variable, definition: Definition) -> str:
        """Return a definition's text as it is written in its file."""
        if definition.origin.file is None:
            return "null"
        entries = self._entries(definition.origin.file)
        return entries.document.source(entries.keys_of(variable, definition.origin))


class _Goal(NamedTuple):
    """The definition that a context should end up with, and the environment to copy its text from."""

    definition: Definition
    side: _EnvironmentFiles


class _Promoter:
    """Promotes one variable, in every context in which either side may override it."""

    def __init__(
        self,
        subject: _Subject,
        source_files: _EnvironmentFiles,
        target_files: _EnvironmentFiles,
        trial: _EnvironmentFiles,
        chosen: Collection[Who] | None,
        owner: Who,
    ) -> None:
        self.subject, self._source, self._target, self._trial = subject, source_files, target_files, trial
        self._declared = [
            side.variables[subject][1] for side in (source_files, target_files) if subject in side.variables
        ]
        self._variable = self._declared[-1]
        self._has_owner = owner != EVERYONE
        self._base = owner._replace(job=subject.job or owner.job)
        overriders = (within(each, owner) for side in (source_files, target_files) for each in side.overriders[subject])
        # A customer's promotion adds no instance, since all customers would get it.
        self._explicit = {
            self._base,
            *(each for each in overriders if each and (not owner.customer or target_files.has_instance(each))),
        }
        self._chosen = chosen
        self._explicit.update(context for context in chosen or () if self._exists(context))
        self._written: dict[Place, _Goal] = {}
        self.blocked_by = self._blocking_reason()
        self.skipped: list[Skipped] = []

    def run(self) -> list[Edit]:
        if self.blocked_by:
            if self.blocked_by.startswith("not-in") or any(map(self._differs, self._explicit)):
                self._skip(self._base, self.blocked_by)
            return []
        goals = {context: goal for context in self._contexts() if (goal := self._goal(context))}
        if all(self._is_met(*goal) and not self._adds_instance(*goal) for goal in goals.items()):
            return []
        places = dict.fromkeys(map(self._place, goals))
        # Setting the value in the environment itself hides all inherited overrides, so that is tried second.
        for hiding in (False, True):
            for context, goal in goals.items():
                self._apply_goal(context, goal, force=hiding and context == self._base)
            if all(self._is_met(*goal) for goal in goals.items()):
                edits = [edit for place in places if (edit := self._edit(place))]
                written = (self._written[edit.place].definition for edit in edits if edit.text is not None)
                if all(is_inheritable(definition.source) for definition in written):
                    return edits
            for place in places:
                self._restore(place)
        self._skip(self._base, "shared-override" if self._has_owner else "inherited-override")
        return []

    def _blocking_reason(self) -> str | None:
        """Return the reason why no value may be copied, if any. The source's schema counts as much as the target's."""
        reasons = {
            "not-in-source": self.subject not in self._source.variables,
            "not-in-target": self.subject not in self._target.variables,
            "secret": self._was_secret() or any(variable.secret for variable in self._declared),
            "per-environment": any(variable.per_environment for variable in self._declared),
            "distinct": any(variable.distinct for variable in self._declared),
        }
        return next((reason for reason, is_true in reasons.items() if is_true), None)

    def _was_secret(self) -> bool:
        return any(side.snapshot.was_secret(self._variable, self.subject.job) for side in (self._source, self._target))

    def _contexts(self) -> list[Who]:
        """List the contexts in order of precedence, since the edit that each needs depends on those before it."""
        jobs = {context._replace(customer=None) for context in self._explicit if context.job}
        customers = {context.customer for context in self._explicit if context.customer}
        contexts = self._explicit | {
            job._replace(customer=customer)
            for job in jobs | {Who(job.job) for job in jobs}
            for customer in customers
            if not self._explicit.isdisjoint([Who(customer=customer), Who(job.job, None, customer)])
        }
        return sorted(contexts, key=lambda c: (self._place(c).layer, c.instance or "", c.job or "", c.customer or ""))

    def _goal(self, context: Who) -> _Goal | None:
        """Return what the context should get, or None if it simply inherits from the lower layers."""
        if self._variable.per_customer and not context.customer:
            return None
        offered, current = (side.winner(self.subject, context) for side in (self._source, self._target))
        reason = self._obstacle(context, offered, current)
        if reason is None:
            return _Goal(offered, self._source)
        layer = None if context.instance and context.customer else self._place(context).layer
        # An owner's new override would also hide, or conflict with, the overrides and secrets that it shares.
        is_shared = self._has_owner and (current.origin.layer > Layer.GROUP or not is_inheritable(current.source))
        is_explicit = is_shared or context == self._base or layer in (offered.origin.layer, current.origin.layer)
        if is_explicit and (reason == "new-customer" or self._differs(context)):
            self._skip(context, reason)
        # A value that is not replaced may be inherited. It then has to be repeated if a new value would hide it.
        return (
            _Goal(current, self._target)
            if (is_shared or current.origin.layer is layer) and self._target.has_job(context.job)
            else None
        )

    def _obstacle(self, context: Who, offered: Definition, current: Definition) -> str | None:
        source, target = self._source, self._target
        if context.customer and context.customer not in target.customers:
            return "new-customer"
        if not target.has_job(context.job):
            return "not-in-target"
        if (
            not source.has_job(context.job)
            or (current.origin.layer in CUSTOMER_LAYERS and context.customer not in source.customers)
            or (current.origin.layer is Layer.INSTANCE and not source.has_instance(context))
        ):
            return "not-in-source"
        if not (is_inheritable(offered.source) and is_inheritable(current.source)):
            return "secret"
        if any(variable.per_customer for variable in self._declared) and offered.origin.layer not in CUSTOMER_LAYERS:
            return "per-customer"
        return "not-chosen" if self._chosen is not None and context not in self._chosen else None

    def _exists(self, context: Who) -> bool:
        """Return whether the target has this context, and this variable could be set for it."""
        target = self._target
        return (
            self.subject.job in ("", context.job)
            and target.has_job(context.job)
            and (not context.instance or bool(context.job and target.has_instance(context)))
            and (not context.customer or context.customer in target.customers)
        )

    def _apply_goal(self, context: Who, goal: _Goal, force: bool) -> None:
        """Change the trial's file for this context so that the context gets the goal's definition."""
        place, origin = self._place(context), goal.definition.origin
        own = self._trial.snapshot.settings(place).definitions
        if not (force or self._adds_instance(context, goal)):
            is_base_or_mixed = context == self._base or bool(context.instance and context.customer)
            if self._is_met(context, goal) and (origin.layer is place.layer or is_base_or_mixed):
                return
            if origin.layer is not place.layer or origin.environment in self._trial.lineage[:-1]:
                own.pop(self.subject.key, None)
                if fallback := self._target.fallback_at(place).definitions.get(self.subject.key):
                    own[self.subject.key] = fallback
                if self._is_met(context, goal):
                    return
        own[self.subject.key] = goal.definition._replace(origin=Origin(place.layer, environment=place.environment))
        self._written[place] = goal

    def _is_met(self, context: Who, goal: _Goal) -> bool:
        entry = self._trial.entry(self.subject, context)
        return entry.problem is None and _canonical(entry.winner or _NO_VALUE) == _canonical(goal.definition)

    def _adds_instance(self, context: Who, goal: _Goal) -> bool:
        is_its_own = goal.definition.origin.layer is Layer.INSTANCE and not context.customer
        return is_its_own and not self._target.has_instance(context)

    def _differs(self, context: Who) -> bool:
        offered, current = (side.winner(self.subject, context) for side in (self._source, self._target))
        return _canonical(offered) != _canonical(current)

    def _edit(self, place: Place) -> Edit | None:
        old, new = (s.snapshot.settings(place).definitions.get(self.subject.key) for s in (self._target, self._trial))
        if old and new and _canonical(old) == _canonical(new):
            return None
        if new is None or new.origin.is_fallback:
            return Edit(place, self._variable, None) if old else None
        definition, side = self._written[place]
        return Edit(place, self._variable, side.text(self._variable, definition))

    def _restore(self, place: Place) -> None:
        own = self._trial.snapshot.settings(place).definitions
        own.pop(self.subject.key, None)
        if old := self._target.snapshot.settings(place).definitions.get(self.subject.key):
            own[self.subject.key] = old

    def _place(self, context: Who) -> Place:
        """Return the target's file that has the highest precedence in a context."""
        job, instance, customer = context
        group = None if job or customer else self._variable.group
        return Place(self._target.environment, group, job, None if customer else instance, customer)

    def _skip(self, context: Who, reason: str) -> None:
        self.skipped.append(Skipped(self.subject.key, context, reason))


def _canonical(definition: Definition) -> object:
    """Return a form that is equal for equivalent definitions. As JSON, `1.0` is not `1.00` and `1` is not `true`."""
    source, _, fallback = definition
    if isinstance(source, Literal):
        return as_json(source.data)
    if isinstance(source, Template | Expression):
        return type(source), source.parts
    return source, fallback and as_json(fallback.data)
