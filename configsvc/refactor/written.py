"""Find every value that the documents give to each variable, and where it is written."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from configsvc.documents.entries import values_keys
from configsvc.documents.layout import Place
from configsvc.documents.schemas import Schema
from configsvc.documents.value_reader import read_definition
from configsvc.documents.yaml.positions import Keys
from configsvc.documents.yaml.writer import one_line
from configsvc.model.definitions import Definition, Expression, Layer, Literal, Name, Origin, Template
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.renames import Declared
from configsvc.model.variables import RUN_KEYS
from configsvc.refactor.edits import Documents, data_at
from configsvc.refactor.targets import Targets, job_of

DEFAULT = Place("")
FALLBACK = Place("*")
"""With these two, a Place without a group says where any value of a variable is. A job's fallback also has `job`."""
FALLBACK_VALUES = ("fallback", "values")


class Written(NamedTuple):
    """One value in a document."""

    variable: Declared
    slot: Place
    file: str
    keys: Keys
    definition: Definition
    meaning: str
    """This is equal for two values that mean the same after the refactoring, however they are spelled."""
    environments: frozenset[str] = frozenset()
    """For a fallback value, the environments that get it."""

    @property
    def job(self) -> str | None:
        """Return the job in whose files it is."""
        return self.slot.job or self.variable.job


Values: TypeAlias = dict[Place, Written]
"""The values of one variable."""

_Entry: TypeAlias = tuple[Declared, Place, str, Keys, frozenset[str]]

NULL = Written(Declared("", ""), DEFAULT, "", (), Definition(Literal(None), Origin(Layer.JOB)), repr(Literal(None)))
"""Stands for a `null` that no document has yet."""


def read_values(targets: Targets, documents: Documents) -> dict[Declared, Values]:
    """Return each variable's values. Raises Refusal for a key whose variable cannot be told."""
    return _read(targets, documents, _entries(targets, documents))


def read_rollout_values(targets: Targets, documents: Documents) -> Iterator[Written]:
    """Yield the values of all rollouts. They are not among those of `read_values`, since they never move."""
    snapshot = targets.snapshot
    for rollout in (each for name in snapshot.environment_names.values() for each in snapshot.rollouts(name).values()):
        file, slot = rollout.file, rollout.place
        if slot.job and slot.job not in snapshot.job_names:
            raise Refusal(*rollout.settings.problems)
        below = _below(targets, documents, file, values_keys(file), None, slot.job)
        entries = [(variable, slot, file, keys, frozenset[str]()) for variable, keys in below]
        yield from (values[slot] for values in _read(targets, documents, entries).values())


def _read(targets: Targets, documents: Documents, entries: Iterable[_Entry]) -> dict[Declared, Values]:
    found: dict[Declared, Values] = defaultdict(dict)
    for variable, slot, file, keys, environments in entries:
        node, job = documents[file].node(keys), slot.job or variable.job
        scope = targets.old_scope(variable.schema, job)
        definition = read_definition(node, Origin(slot.layer, file, node.line), targets.variable(variable), scope)
        if isinstance(source := definition.source, Template | Expression):
            meaning = meaning_of(source, targets, job)
        else:
            meaning = one_line(node) if isinstance(source, Problem) else repr(source)
        if slot in found[variable]:
            raise Refusal(Problem("duplicate-key", f"{keys[-1]} is set twice.", "Keep one of them.", file, node.line))
        meaning += repr(definition.fallback) if definition.fallback else ""
        found[variable][slot] = Written(variable, slot, file, keys, definition, meaning, environments)
    return found


def meaning_of(source: Template | Expression, targets: Targets, job: str | None) -> str:
    return repr((type(source).__name__, new_parts(source, targets, job)))


def new_parts(source: Template | Expression, targets: Targets, job: str | None) -> tuple[object, ...]:
    """Return the parts of a template or expression with the new keys."""
    return tuple(Name(targets.new_key(part.key, job)) if isinstance(part, Name) else part for part in source.parts)


def fallback_environments(targets: Targets, schema: Schema) -> frozenset[str]:
    """Return the environments that get a schema's fallback values."""
    excepted = schema.fallback.excepted if schema.fallback else ()
    return frozenset(targets.snapshot.environments_with_fallbacks).difference(excepted)


def _below(
    targets: Targets, documents: Documents, file: str, parent: Keys, group: str | None, job: str | None
) -> Iterator[tuple[Declared, Keys]]:
    entries = data_at(documents[file], parent)
    for name in entries if isinstance(entries, dict) else ():
        try:
            key = targets.old_scope("", job).bind(f"{group}.{name}" if group else name)
            if key in RUN_KEYS:
                raise BadValue("unknown-variable", f"{key} is not a variable that can be set.", "Remove it.")
        except BadValue as failure:
            line = documents[file].node((*parent, name)).line
            raise Refusal(failure.problem._replace(file=file, line=line)) from None
        yield Declared.of(key, job), (*parent, name)


def _entries(targets: Targets, documents: Documents) -> Iterator[_Entry]:
    for label, schema in targets.old.items():
        for name in schema.defaults:
            yield Declared(label, name), DEFAULT, schema.file, ("variables", name, "default"), frozenset()
        if schema.fallback:
            job, environments = job_of(label), fallback_environments(targets, schema)
            for variable, keys in _below(targets, documents, schema.file, FALLBACK_VALUES, None if job else label, job):
                yield variable, FALLBACK._replace(job=job), schema.file, keys, environments
    for environment in targets.snapshot.environment_names.values():
        for place in targets.snapshot.places(environment):
            if file := targets.snapshot.layout.path(place.stem):
                for variable, keys in _below(targets, documents, file, (), place.group, place.job):
                    yield variable, place._replace(group=None), file, keys, frozenset()
