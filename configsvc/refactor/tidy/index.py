"""Index a Snapshot's definitions by variable, and decide which of them may be edited."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property

import yaml

from configsvc.documents.layout import Place
from configsvc.documents.schemas import Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_documents import rollout_values
from configsvc.model.definitions import Definition, OnceSecret, inputs
from configsvc.model.problems import Problem, refuse_errors
from configsvc.model.renames import Declared
from configsvc.model.variables import RUN
from configsvc.refactor.tidy.values import Inheritance, Values
from configsvc.resolve.parent_values import passed_key


class Index:
    def __init__(self, snapshot: Snapshot) -> None:
        """Raises Refusal if a document or a value cannot be read, since what it means is then unknown."""
        self.snapshot = snapshot
        self.environments = list(snapshot.environment_names.values())
        self.schemas = [*snapshot.groups(), *snapshot.jobs()]
        self.places = [place for name in self.environments for place in snapshot.places(name)]
        self.rollouts = list(rollout_values(snapshot, *self.environments))
        problems = list(self._problems())
        refuse_errors(problems)
        self._warned = {(problem.file, problem.line) for problem in problems}
        self._is_editable: dict[str, bool] = {}
        self._by_passed_key: dict[str, list[Values]] = defaultdict(list)
        self._passed: dict[tuple[str, str], set[Hashable]] = {}
        self._with_instances = {place.job for place in self.places if place.instance}
        inheritance, self.values = self._inheritance(), dict[Declared, Values]()
        for schema in self.schemas:
            defaults = snapshot.defaults(schema).definitions
            for name, variable in schema.variables.items():
                values = Values(schema, variable, defaults.get(variable.key), inheritance, self._passed_values)
                self._by_passed_key[passed_key(variable)].append(values)
                self.values[Declared(schema.label, name)] = values
        for place in self.places:
            written, fallback = snapshot.file_settings(place).definitions, snapshot.fallback_at(place).definitions
            for key in fallback | written:
                self.values[Declared.of(key, place.job)].add(place, written.get(key), fallback.get(key))
        for place, settings, _ in self.rollouts:
            for key, definition in settings.definitions.items():
                for used in (Declared.of(key, place.job), *variables_read(definition, place.job)):
                    self.values[used].is_in_rollout = True

    def of(self, schema: Schema) -> list[Values]:
        return [self.values[Declared(schema.label, name)] for name in schema.variables]

    def is_editable(self, file: str | None) -> bool:
        """Return whether a document has no anchor or merge, through which an edit could reach other entries."""
        if file is None:
            return True
        if file not in self._is_editable:
            content = self.snapshot.documents.read(file)
            events = yaml.parse(content, yaml.CBaseLoader) if re.search(rb"[&<]", content) else ()
            self._is_editable[file] = not any(
                getattr(event, "anchor", None) or getattr(event, "value", None) == "<<" for event in events
            )
        return self._is_editable[file]

    def is_movable(self, definition: Definition) -> bool:
        """Return whether an entry may go to another file. One that has a warning, or was once secret, stays."""
        _, file, line, _ = definition.origin
        return not isinstance(definition, OnceSecret) and (file, line) not in self._warned and self.is_editable(file)

    def is_rewritable(self, values: Values) -> bool:
        """Return whether a variable may go to another schema with all its values."""
        variable = values.variable
        is_plain = self.is_editable(variable.file) and (variable.file, variable.line) not in self._warned
        was_secret = self.snapshot.was_secret(variable, values.schema.name)
        is_free = is_plain and not was_secret and not values.is_in_rollout
        return is_free and all(map(self.is_movable, values.definitions))

    def _passed_values(self, values: Values, environment: str) -> set[Hashable]:
        key = passed_key(values.variable)
        if (key, environment) not in self._passed:
            self._passed[key, environment] = {
                value
                for each in self._by_passed_key[key]
                for value in each.passed_values(environment, each.schema.name in self._with_instances)
            }
        return self._passed[key, environment]

    def signature(self, values: Values) -> Hashable:
        """Return what is equal for variables that are declared alike and that every environment gives the same.

        It includes the fallback, which is what a later environment may get.
        """
        variable, schema = values.variable, values.schema
        declaration = repr(variable._replace(key=variable.name, file=None, line=None))
        own = frozenset((p.environment, values.identity(d)) for p, d in values.effective.items() if values.is_own(p))
        fallback = self.snapshot.fallback(schema).definitions.get(variable.key)
        return declaration, values.identity(values.default), values.identity(fallback), own

    @cached_property
    def reads(self) -> set[tuple[Declared, Declared]]:
        """Return each variable that a definition reads, paired with the variable that it defines."""
        found = set()
        for subject, values in self.values.items():
            own = values.schema.name if values.schema.is_job else None
            fallback = self.snapshot.fallback(values.schema).definitions.get(values.variable.key)
            at_places = ((place.job, d) for each in (values.written, values.fallbacks) for place, d in each.items())
            for job, definition in [(own, values.default), (own, fallback), *at_places]:
                found |= {(needed, subject) for needed in variables_read(definition, job)}
        return found

    def _problems(self) -> Iterator[Problem]:
        snapshot = self.snapshot
        for name in self.environments:
            yield from snapshot.lineage(name)[1]
        for schema in self.schemas:
            yield from (*schema.problems, *snapshot.rules(schema)[1])
            yield from (*snapshot.defaults(schema).all_problems, *snapshot.fallback(schema).all_problems)
        for place in self.places:
            yield from snapshot.file_settings(place).all_problems
        for each in self.rollouts:
            yield from each.settings.all_problems

    def _inheritance(self) -> Inheritance:
        ancestors = {name: self.snapshot.lineage(name)[0] for name in self.environments}
        descendants: dict[str, list[str]] = {name: [] for name in ancestors}
        for name, lineage in ancestors.items():
            for ancestor in lineage:
                descendants[ancestor].append(name)
        return Inheritance(ancestors, descendants)


def variables_read(definition: Definition | None, job: str | None) -> list[Declared]:
    keys = inputs(definition.source) if definition else ()
    return [Declared.of(key, job) for key in keys if not key.startswith(f"{RUN}.")]


def own_place(schema: Schema, environment: str) -> Place:
    """Return the place of a group's or a job's values in an environment."""
    return Place(environment, job=schema.name) if schema.is_job else Place(environment, schema.name)
