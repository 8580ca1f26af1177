"""An environment as its files state it: who overrides each variable, which definition wins, and how it is spelled."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from typing import NamedTuple

from configsvc.model.definitions import Definition, Layer, Literal, Origin
from configsvc.model.layout import Place
from configsvc.model.problems import Problem
from configsvc.model.schemas import Schema
from configsvc.model.settings import Settings
from configsvc.model.snapshot import Snapshot
from configsvc.model.splice import Editable
from configsvc.model.variables import JOB, Variable, applies
from configsvc.resolve.layers import Layers
from configsvc.resolve.plan import Entry, Selection
from configsvc.review.sides import Who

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
