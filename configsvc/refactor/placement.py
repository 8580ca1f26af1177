"""Decide where the values of a moved or merged variable go, so that every context keeps its own.

The group gets the values of the first variable that came from a group, or else those that most of the jobs had. Then
each job's contexts are compared with what they were, parent environments first, and overridden where they differ.
A default is kept only if the variables agree on it, since an environment that is added later has no overrides.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from configsvc.documents.layout import Place
from configsvc.model.definitions import CUSTOMER_LAYERS, Layer, inputs
from configsvc.model.problems import Problem, Refusal
from configsvc.model.renames import Declared
from configsvc.model.variables import JOB, Variable, applies, group_of
from configsvc.refactor.readers import Readers
from configsvc.refactor.targets import Target, Targets, shown
from configsvc.refactor.written import DEFAULT, FALLBACK, NULL, Values, Written, fallback_environments
from configsvc.resolve.layers import is_inherited, override_places
from configsvc.resolve.plan import Selection

_CONFLICT = NULL._replace(meaning="conflict")
"""What a context gets if both its job and its customer override a variable."""


class Placement:
    def __init__(self, targets: Targets, values: Mapping[Declared, Values]) -> None:
        self._targets = targets
        self._values = values
        self._readers = Readers(targets, values)
        self._snapshot = snapshot = targets.snapshot
        self._lineages = {name: snapshot.lineage(name)[0] for name in snapshot.environment_names.values()}
        self._environments = sorted(self._lineages, key=lambda name: len(self._lineages[name]))
        self._customers = {name: set(snapshot.customers(name)) for name in self._environments}
        self._stack = cache(self._slots_for)
        self.new_fallbacks: dict[str, Written] = {}
        """For each schema that gains a `fallback`, a value from the one whose options it copies."""

    def place(self, target: Target) -> tuple[Declared, Values]:
        """Return the source whose declaration the target gets, and the target's values."""
        first = target.sources[0]
        if target.new.job:
            return first, dict(self._of(first))
        values: Values = {}
        if not first.job:
            values = {slot: value for slot, value in self._of(first).items() if not slot.job and slot != FALLBACK}
            fallback = self._of(first).get(FALLBACK)
            if self.defaults_differ(target):
                values.pop(DEFAULT, None)
        else:
            default = self._most_common([self._of(old).get(DEFAULT) for old in target.sources])
            if default and not self.defaults_differ(target):
                first, values[DEFAULT] = default.variable, default
            own = [self._of(old).get(FALLBACK._replace(job=old.job)) for old in target.sources]
            fallback = self._most_common(own)
        if fallback and self._fits_fallback(target.new.schema, fallback):
            values[FALLBACK] = fallback
        self._fill_group(target, values)
        self._fill_jobs(target, values)
        return first, values

    def _of(self, variable: Declared) -> Values:
        return self._values.get(variable, {})

    def defaults_differ(self, target: Target) -> bool:
        """Return whether the first source's default would replace another that a job reads, or a missing one."""
        first, *others = target.sources
        default = self._of(first).get(DEFAULT)
        return any(
            not _same(default, self._of(old).get(DEFAULT), target.variable) and self._readers.of(old) for old in others
        )

    def _fill_group(self, target: Target, values: Values) -> None:
        """Give the group a value wherever it does not have the one that it should."""
        variable, first = target.variable, target.sources[0]
        of_group = [] if first.job else [first]
        sources = target.sources if variable.per_customer else of_group
        customers = sorted({slot.customer for old in sources for slot in self._of(old) if slot.customer})
        for environment in self._environments:
            present = [old for old in target.sources if self._exists(old, environment)]
            of_groups = [old for old in present if not old.job][:1]
            for place in self._contexts(environment, None, (), customers) if present else ():
                found = [
                    self._winner(self._of(old), variable, place._replace(job=old.job)) for old in of_groups or present
                ]
                current = self._winner(values, variable, place)
                if wanted := self._most_common(found, current):
                    if not _same(wanted, current, variable):
                        values[place] = wanted
                elif all(found) and not current and variable.required and not variable.parameter:
                    raise self._needs_own_variable(target, found[0] or NULL)

    def _fill_jobs(self, target: Target, values: Values) -> None:
        """Keep the jobs' overrides, and add or remove those that make each job's contexts what they were."""
        overrides: dict[str, list[Written]] = defaultdict(list)
        read: dict[str, list[Declared]] = defaultdict(list)
        shared = _shared_meanings(values)
        customers = {slot.customer for slot in values if slot.customer}
        for old in target.sources:
            for slot, value in self._of(old).items():
                if slot.job:
                    overrides[slot.job].append(value)
                elif slot.customer:
                    customers.add(slot.customer)
        if len(target.sources) == 1 and not target.sources[0].job:
            values |= {value.slot: value for own in overrides.values() for value in own}
            return
        jobs = set(overrides)
        for old in target.sources:
            if old.job or _shared_meanings(self._of(old)) != shared:
                jobs |= self._readers.of(old)
        for old in target.sources if jobs else ():
            for job in self._readers.of(old) & jobs:
                read[job].append(old)
        for job in sorted(jobs):
            own = [value for value in overrides[job] if value.variable in read[job] or not read[job]]
            values |= {value.slot: value for value in reversed(own)}
            if read[job]:
                self._fill_fallback(values, job, read[job][0])
                instances = sorted({value.slot.instance for value in own if value.slot.instance})
                named = sorted(customers.union(value.slot.customer for value in own if value.slot.customer))
                for environment in self._environments:
                    if present := [old for old in read[job] if self._exists(old, environment, job)]:
                        for place in self._contexts(environment, job, instances, named):
                            self._override(target, values, present, place)

    def _fill_fallback(self, values: Values, job: str, old: Declared) -> None:
        slot, of_group = FALLBACK._replace(job=job), values.get(FALLBACK)
        own = values.get(slot) if old.job else self._of(old).get(FALLBACK)
        if own and of_group and (own.meaning, own.environments) == (of_group.meaning, of_group.environments):
            if old.job:
                del values[slot]
        elif own and slot not in values and self._fits_fallback(f"jobs/{job}", own):
            values[slot] = own

    def _override(self, target: Target, values: Values, sources: list[Declared], place: Place) -> None:
        variable = target.variable
        wanted, *others = (self._winner(self._of(old), variable, place) for old in sources)
        for old, other in zip(sources[1:], others, strict=True):
            if not _same(wanted, other, variable):
                message = f"The job {place.job} reads both {shown(sources[0])} and {shown(old)}, and they differ."
                hint = "One variable cannot have two values in a job. Keep them apart by renaming one of them first."
                raise Refusal(Problem("cannot-merge-variables", message, hint, environment=place.environment))
        if wanted is _CONFLICT:
            return
        written = values.get(place)
        if written and written.variable.job and (place.layer is Layer.JOB or variable.per_customer):
            del values[place]  # The group may have this value now.
        if _same(wanted, self._winner(values, variable, place), variable):
            return
        if wanted is None and variable.required:
            message = f"The job {place.job} has no value for {shown(sources[0])}, and would get that of {variable.key}."
            hint = "Give it a value first, or leave it where it is."
            raise Refusal(Problem("cannot-merge-variables", message, hint, environment=place.environment))
        values[place] = wanted or NULL

    def _contexts(
        self, environment: str, job: str | None, instances: Sequence[str], customers: Sequence[str]
    ) -> Iterator[Place]:
        """Yield the place that has the last word in each context, for the instances and customers that exist."""
        yield Place(environment, job=job)
        known = set(self._snapshot.instances(environment, job)) if job and instances else ()
        yield from (Place(environment, job=job, instance=name) for name in instances if name in known)
        yield from (Place(environment, job=job, customer=c) for c in customers if c in self._customers[environment])

    def _slots_for(self, context: Place) -> list[Place]:
        """List the places that apply in a context, lowest first."""
        selection = Selection(context.environment, context.job, context.instance, context.customer)
        lineage = self._lineages[context.environment]
        return [slot for name in lineage for slot in (Place(name), *override_places(selection, name))]

    def _winner(self, values: Values, variable: Variable, context: Place) -> Written | None:
        """Return the value that a context gets, by the rules of `resolve/layers.py`."""
        winner, layers = values.get(DEFAULT), list[Layer]()
        for slot in self._stack(context):
            value = values.get(slot)
            if value is None and not (slot.instance or slot.customer):
                fallback = values.get(Place(FALLBACK.environment, job=slot.job))
                value = fallback if fallback and slot.environment in fallback.environments else None
            if value and (slot.environment == context.environment or is_inherited(variable, value.definition)):
                winner, layers = value, [] if slot.layer is Layer.GROUP else [*layers, slot.layer]
        if variable.per_customer and context.customer and not (layers and layers[-1] in CUSTOMER_LAYERS):
            return None
        if layers and layers[-1] is not Layer.CUSTOMER_JOB and min(layers) < Layer.CUSTOMER <= max(layers):
            return _CONFLICT
        return winner

    def _exists(self, variable: Declared, environment: str, job: str | None = None) -> bool:
        of_job = self._targets.old[f"jobs/{job}"].environments if job else None
        return applies(self._targets.variable(variable).environments, environment) and applies(of_job, environment)

    def _most_common(self, found: Sequence[Written | None], preferred: Written | None = None) -> Written | None:
        """Return the most common of the values that a group can hold, or None if any is missing."""
        if not all(found):
            return None
        usable = [value for value in found if value and value is not _CONFLICT and not self._own_inputs(value)]
        counts, tie = Counter(value.meaning for value in usable), preferred and preferred.meaning
        return max(usable, key=lambda value: (counts[value.meaning], value.meaning == tie), default=None)

    def _own_inputs(self, value: Written) -> list[str]:
        """Return the job's variables that a value is computed from, and that stay in the job."""
        keys = (self._targets.new_key(key, value.job) for key in inputs(value.definition.source))
        return [key.partition(".")[2] for key in keys if group_of(key) == JOB]

    def _needs_own_variable(self, target: Target, value: Written) -> Refusal:
        names = ", ".join(self._own_inputs(value))
        message = f"{shown(value.variable)} is computed from the job's {names}, which a group cannot read."
        hint = f"Move {names} to {target.new.schema} too."
        return Refusal(Problem("cannot-move", message, hint, value.file, value.definition.origin.line))

    def _fits_fallback(self, label: str, value: Written) -> bool:
        """Return whether a schema's `fallback` reaches the same environments as this value. Plan one if it has none."""
        schema = self._targets.new[label]
        if schema.fallback:
            return fallback_environments(self._targets, schema) == value.environments
        return self.new_fallbacks.setdefault(label, value).environments == value.environments


def _same(one: Written | None, other: Written | None, variable: Variable) -> bool:
    missing = None if variable.required else NULL.meaning
    return (one.meaning if one else missing) == (other.meaning if other else missing)


def _shared_meanings(values: Values) -> dict[Place, object]:
    return {slot: (value.meaning, value.environments) for slot, value in values.items() if not slot.job}
