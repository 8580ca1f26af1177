"""Find groups that declare the same variables and give them the same values, so that one can replace the others."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from configsvc.documents.schemas import Schema
from configsvc.model.definitions import Layer, inputs
from configsvc.model.renames import Renames
from configsvc.model.text import listed
from configsvc.model.variables import group_of
from configsvc.refactor.tidy.findings import Finding, Kind
from configsvc.refactor.tidy.index import Index
from configsvc.refactor.tidy.values import Values
from configsvc.resolve.dependencies import DependencyIndex, Link


def find_identical_groups(index: Index) -> tuple[list[Finding], Renames]:
    classes: dict[Hashable, list[Schema]] = defaultdict(list)
    for group in index.snapshot.groups():
        # A parent run would start to pass one group's parameters to the jobs of the other.
        if group.variables and all(index.is_rewritable(v) and not v.variable.parameter for v in index.of(group)):
            classes[_signature(index, group)].append(group)
    repeated = [groups for groups in classes.values() if len(groups) > 1]
    links = DependencyIndex(_links(index) if repeated else ())
    findings, merged = [], dict[str, str]()
    for groups in repeated:
        readers = {group.name: links.with_dependents([group.name]) for group in groups}
        for into, *others in _never_read_together(groups, readers):
            if others:
                merged |= {other.name: into.name for other in others}
                names = listed([other.name for other in others])
                findings.append(Finding(Kind.IDENTICAL_GROUPS, into.file, f"{into.name} can replace {names}."))
    return findings, Renames(groups=merged)


def _signature(index: Index, group: Schema) -> Hashable:
    """Return what two groups must have in common. Jobs' overrides may differ, since they stay with their jobs."""
    variables = frozenset((index.signature(values), frozenset(_customers_values(values))) for values in index.of(group))
    rules = tuple(rule._replace(line=0) for rule in group.rules)
    return variables, rules, group.description, group.environments, group.connection


def _customers_values(values: Values) -> Iterator[Hashable]:
    for place, definition in values.written.items():
        if place.layer is Layer.CUSTOMER:
            yield place, values.identity(definition)


def _links(index: Index) -> Iterator[Link]:
    """Yield each group or job with every group or job that uses, reads or overrides it."""
    yield from ((needed.schema, subject.schema) for needed, subject in index.reads)
    for schema in index.schemas:
        yield from ((use.group, schema.label) for use in schema.uses)
        rules = index.snapshot.rules(schema)[0]
        keys = [*(key for rule in rules for key in inputs(rule.check)), *index.snapshot.fallback(schema).definitions]
        yield from ((group_of(key), schema.label) for key in keys)
    for place in (place for place in index.places if place.job):
        yield from ((group_of(key), f"jobs/{place.job}") for key in index.snapshot.file_settings(place).definitions)


def _never_read_together(groups: list[Schema], readers: dict[str, set[str]]) -> list[list[Schema]]:
    """Divide groups into sets of which no job reads two, each with its most used group first.

    A job that reads two can be given different values for them, in its files or at run time.
    """
    parts: list[tuple[list[Schema], set[str]]] = []
    for group in sorted(groups, key=lambda group: (-len(readers[group.name]), len(group.name), group.name)):
        own = readers[group.name]
        for members, taken in parts:
            if taken.isdisjoint(own):
                members.append(group)
                taken |= own
                break
        else:
            parts.append(([group], set(own)))
    return [members for members, _ in parts]
