"""Infer what a change renames, moves or merges, since documents do not record it.

The best evidence is what jobs get: if a job got a name from a variable that is gone, and gets that name from another,
then the one became the other. What no job uses is recognized by its names and values.

The result is a guess, and decides nothing: `review/equivalence.py` proves whether runners get the same, and
`documents/secret_names.py`, which must rather guess too much than too little, decides what is masked.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import cache
from typing import TypeVar

from configsvc.documents.layout import Place
from configsvc.documents.schemas import Schema, Use
from configsvc.documents.secret_names import is_distinctive
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import Definition, Expression, Name, Template
from configsvc.model.renames import Declared, Renames
from configsvc.model.variables import JOB, Variable

_Name = TypeVar("_Name", str, Declared)
_Features = frozenset[Hashable]

_MAX_SHARERS = 20
"""A feature that more candidates share is not used to find them, which keeps the search linear."""


def find_renames(old: Snapshot, new: Snapshot) -> Renames:
    """Return the likely renames. Unless something was removed, only the schemas that differ are parsed."""
    before, after = _Side(old), _Side(new)
    customers = _match(
        before.customers - after.customers, after.customers - before.customers, before.customer, after.customer
    )
    jobs = _match(
        old.job_names.keys() - new.job_names.keys(), new.job_names.keys() - old.job_names.keys(), before.job, after.job
    )
    return _Variables(before, after, Renames(jobs=jobs, customers=customers)).find()


def changed_schemas(side: Snapshot, other: Snapshot, counterpart: Callable[[str], str] = str) -> Iterator[str]:
    """Yield each group and `jobs/NAME` of one side whose schema has another text on the other side, or none."""

    def text(snapshot: Snapshot, label: str) -> bytes | None:
        path = snapshot.layout.path(f"schemas/{label}")
        return snapshot.documents.read(path) if path else None

    labels = (*side.group_names, *(f"jobs/{job}" for job in side.job_names))
    return (label for label in labels if text(side, label) != text(other, counterpart(label)))


def exported_names(snapshot: Snapshot, job: Schema) -> Iterator[tuple[Use, dict[str, Declared]]]:
    """Yield each use of a job with the names that it gives in any environment. Its own variables come last."""
    for use in (*job.uses, Use(JOB, None, "", 0)):
        if schema := job if use.group == JOB else snapshot.group(use.group):
            used = (schema.variables[name] for name in use.names or schema.variables if name in schema.variables)
            yield use, {use.prefix + each.exported_name: Declared(schema.label, each.name) for each in used}


class _Side:
    """Lists the features by which a job, a customer, a group or a variable is recognized under another name."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._environments = list(snapshot.environment_names.values())
        folders = (f"environments/{name}/customers" for name in self._environments)
        self.customers = {name for folder in folders for name in snapshot.layout.listing(folder).names}

    def variable(self, declared: Declared) -> Variable | None:
        return schema.variables.get(declared.name) if (schema := self.snapshot.schema(declared.schema)) else None

    def names(self, job: str) -> dict[str, Declared]:
        """Map each name that a job has in any environment to its variable."""
        uses = exported_names(self.snapshot, schema) if (schema := self.snapshot.job(job)) else ()
        return {name: declared for _, names in uses for name, declared in names.items()}

    def customer(self, name: str) -> _Features:
        found: set[Hashable] = set()
        for environment in self._environments:
            jobs = self.snapshot.layout.listing(f"environments/{environment}/customers/{name}").files
            for job in (None, *filter(self.snapshot.job_names.__contains__, jobs)):
                found.update(self._overrides(Place(environment, job=job, customer=name)))
        return frozenset(found or (each for each in self._environments if name in self.snapshot.customers(each)))

    def job(self, name: str) -> _Features:
        found: set[Hashable] = {"", *self.names(name)}
        if schema := self.snapshot.job(name):
            found.update((key, _written(each)) for key, each in self.snapshot.defaults(schema).definitions.items())
            found.update([("description", schema.description)] if schema.description else ())
        for environment in self._environments:
            for instance in (None, *self.snapshot.layout.listing(f"environments/{environment}/jobs/{name}").files):
                found.update(self._overrides(Place(environment, job=name, instance=instance)))
        return frozenset(found)

    def group(self, name: str) -> _Features:
        variables = schema.variables if (schema := self.snapshot.group(name)) else {}
        values = ((each, value) for each in variables for value in self.values(Declared(name, each)))
        return frozenset([*variables, *values])

    def values(self, declared: Declared) -> _Features:
        """Return a variable's default and its value in each environment, if they can tell it from others."""
        schema, variable = self.snapshot.schema(declared.schema), self.variable(declared)
        if schema is None or variable is None:
            return frozenset()
        owner = (None, schema.name) if schema.is_job else (schema.name, None)
        files = [
            self.snapshot.defaults(schema),
            *(self.snapshot.settings(Place(e, *owner)) for e in self._environments),
        ]
        written = (settings.definitions.get(variable.key) for settings in files)
        return frozenset(_written(each) for each in written if each and is_distinctive(each))

    def _overrides(self, place: Place) -> Iterator[Hashable]:
        for key, definition in self.snapshot.settings(place).definitions.items():
            yield place.environment, place.instance, key.partition(".")[2], _written(definition)


class _Variables:
    """Finds what became of the removed variables and groups, starting with the best evidence."""

    def __init__(self, old: _Side, new: _Side, renames: Renames) -> None:
        self._old, self._new, self._renames = old, new, renames
        self._found: dict[Declared, Declared] = {}
        self._removed = _only_in(old.snapshot, new.snapshot, renames.schema)
        self._gone = old.snapshot.group_names.keys() - new.snapshot.group_names.keys()

    def find(self) -> Renames:
        if not (self._removed or self._gone):
            return self._renames
        old, new = self._old, self._new
        self._follow_jobs()
        followed = set(self._found)
        renames = self._renames._replace(groups=self._groups())
        for declared in self._left():
            if new.variable(follower := renames.variable(declared)):
                self._found[declared] = follower
        earlier = Renames(jobs={after: before for before, after in renames.jobs.items()})
        added = _only_in(new.snapshot, old.snapshot, earlier.schema)

        def pair(key: Callable[[_Side, Declared, Variable], Hashable]) -> None:
            def features(side: _Side) -> Callable[[Declared], _Features]:
                return lambda d: frozenset(filter(None, [(v := side.variable(d)) and key(side, d, v)]))

            self._found |= _match(self._left(), added - {*self._found.values()}, features(old), features(new))

        def place(side: _Side, declared: Declared) -> str:
            return renames.schema(declared.schema) if side is old else declared.schema

        pair(lambda side, declared, variable: (variable.exported_name, variable.type, side.values(declared)))
        pair(lambda side, declared, variable: (place(side, declared), variable.exported_name))
        pair(lambda side, declared, variable: (values := side.values(declared)) and (place(side, declared), values))
        moved = {before: after for before, after in self._found.items() if renames.variable(before) != after}
        exports = (d for d, to in moved.items() if _exported_name(old, d) != _exported_name(new, to))
        return renames._replace(variables=moved, exports=frozenset(exports) - followed)

    def _left(self) -> set[Declared]:
        return self._removed - self._found.keys()

    def _follow_jobs(self) -> None:
        """Pair each removed variable with the one from which most of its jobs get its name afterwards."""
        votes: dict[Declared, Counter[Declared]] = defaultdict(Counter)
        losing = {declared.schema for declared in self._removed}
        for job in self._old.snapshot.jobs():
            if job.label in losing or any(use.group in losing for use in job.uses):
                after = self._new.names(self._renames.jobs.get(job.name, job.name))
                for name, declared in self._old.names(job.name).items():
                    if declared in self._removed and name in after:
                        votes[declared][after[name]] += 1
        for declared, candidates in votes.items():
            best = candidates.most_common(1)[0][0]
            if not best.job or len(candidates) == 1:
                self._found[declared] = best

    def _groups(self) -> dict[str, str]:
        """Pair each removed group with the one that has most of its variables, or else with a similar one."""
        votes: dict[str, Counter[str]] = defaultdict(Counter)
        for before, after in self._found.items():
            votes[before.schema][after.schema] += 1
        found = {}
        for name in sorted(self._gone & votes.keys()):
            target, count = votes[name].most_common(1)[0]
            if target in self._new.snapshot.group_names and 2 * count > votes[name].total():
                found[name] = target
        names, unused = self._new.snapshot.group_names.keys(), self._gone - votes.keys()
        features = cache(self._new.group)
        found |= _match(unused, names - self._old.snapshot.group_names.keys(), self._old.group, features)
        if left := unused - found.keys():
            twins = {features(name): name for name in sorted(names, reverse=True) if features(name)}
            found |= {name: twin for name in sorted(left) if (twin := twins.get(self._old.group(name)))}
        return found


def _only_in(side: Snapshot, other: Snapshot, counterpart: Callable[[str], str]) -> set[Declared]:
    found = set()
    for own in filter(None, map(side.schema, changed_schemas(side, other, counterpart))):
        theirs = other.schema(counterpart(own.label))
        if theirs is None or theirs.readable:
            found |= {Declared(own.label, name) for name in own.variables if not (theirs and name in theirs.variables)}
    return found


def _match(
    removed: Iterable[_Name],
    added: Iterable[_Name],
    before: Callable[[_Name], _Features],
    after: Callable[[_Name], _Features],
) -> dict[_Name, _Name]:
    """Pair names one to one: those with equal features, and then those that share more than half of them."""
    removed, added = sorted(removed), sorted(added)
    if not (removed and added):
        return {}
    old, new = {name: before(name) for name in removed}, {name: after(name) for name in added}
    equal: dict[_Features, list[_Name]] = defaultdict(list)
    for name in reversed(added):
        equal[new[name]].append(name)
    found = {name: equal[old[name]].pop() for name in removed if old[name] and equal[old[name]]}
    free = {name for names in equal.values() for name in names}
    for _, name, other in sorted(_similar({n: old[n] for n in removed if n not in found}, {n: new[n] for n in free})):
        if name not in found and other in free:
            found[name] = other
            free.remove(other)
    return found


def _similar(old: Mapping[_Name, _Features], new: Mapping[_Name, _Features]) -> Iterator[tuple[float, _Name, _Name]]:
    """Yield each pair that shares more than half of its features, after the share of features that differ."""
    sharers = defaultdict(list)
    for name, features in new.items():
        for feature in features:
            sharers[feature].append(name)
    for name, features in old.items():
        for other in {each for f in features if len(sharers[f]) <= _MAX_SHARERS for each in sharers[f]}:
            if (distance := len(features ^ new[other]) / len(features | new[other])) < 0.5:
                yield distance, name, other


def _exported_name(side: _Side, declared: Declared) -> str | None:
    return variable.exported_name if (variable := side.variable(declared)) else None


def _written(definition: Definition) -> str:
    """Describe a definition without the names of its inputs, which may be renamed too."""
    source = definition.source
    if isinstance(source, Template | Expression):
        return repr([None if isinstance(part, Name) else part for part in source.parts])
    return repr(source)
