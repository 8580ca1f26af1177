"""Find the variables that a change marks secret, and follow them through renames.

A variable that one revision marks is secret in all revisions, under every name that it has had. Documents do not record
a rename, so it is inferred from the variables that one change removes and adds. In case of doubt, a removed variable
counts as a new secret's earlier name, since that only masks history.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from itertools import cycle
from typing import NamedTuple

from configsvc.documents.layout import place_of
from configsvc.documents.rollouts import rollout_at
from configsvc.documents.schemas import Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.text_search import TextSearch
from configsvc.model.definitions import Definition, Expression, Literal, Reference, Template, describe
from configsvc.model.variables import Variable, global_name


class SecretChanges(NamedTuple):
    """The secrets and renames in a change. Variables are identified by `global_name`."""

    marked: set[str]
    """The variables that the changed schemas mark secret."""
    others: dict[str, set[str]]
    """For a variable, the other names that are secret if it is."""


class _Declared(NamedTuple):
    schema: str
    variable: Variable
    values: set[str]


_Variables = dict[str, _Declared]


def secret_changes(old: Snapshot, new: Snapshot, changed: Collection[str]) -> SecretChanges:
    """Find the secrets and renames in a change. The snapshots need to hold only the changed documents."""
    paths = [path for path in changed if path.startswith("schemas/")]
    before = _declared(old, paths)
    if not before and paths:
        paths = sorted(TextSearch({path: new.contents.get(path, b"") for path in paths}).of(["secret"]))
    after = _declared(new, paths)
    found = SecretChanges({name for name, item in after.items() if item.variable.secret}, defaultdict(set))
    removed = {name: item for name, item in before.items() if name not in after}
    added = {name: item for name, item in after.items() if name not in before}
    if removed and added:
        _add_values(old, changed, removed)
        _add_values(new, changed, added)
        schemas = ({item.schema for item in side.values()} for side in (before, after))
        _Renames(removed, added, found).find(*schemas)
    return found


def with_aliases(names: Iterable[str], others: Callable[[set[str]], Iterable[str]]) -> set[str]:
    """Return these names and every other name that can be reached from them through `others`."""
    found: set[str] = set()
    fresh = set(names)
    while fresh:
        found |= fresh
        fresh = set(others(fresh)) - found
    return found


def marked_in(snapshot: Snapshot, paths: Iterable[str]) -> set[str]:
    """Return the variables that these documents mark secret."""
    return {name for name, item in _declared(snapshot, paths).items() if item.variable.secret}


def unmarked_in(snapshot: Snapshot, names: Iterable[str]) -> set[str]:
    """Return the given variables that the snapshot declares without `secret`."""
    wanted = set(names)
    paths = (snapshot.layout.path(f"schemas/{label}") for label in {name.partition(":")[0] for name in wanted})
    declared = _declared(snapshot, filter(None, paths))
    return {name for name, item in declared.items() if name in wanted and not item.variable.secret}


class _Renames:
    """Pairs removed variables with added ones, starting with the most certain pairs."""

    def __init__(self, removed: _Variables, added: _Variables, found: SecretChanges) -> None:
        self._removed, self._added, self._found = removed, added, found
        self._successors: dict[str, str] = {}
        """For each schema, the schema that its variables moved to."""

    def find(self, old_schemas: set[str], new_schemas: set[str]) -> None:
        self._pair_by_value(lambda item: [(item.variable.name, frozenset(item.values))] if item.values else [])
        self._pair_by_value(lambda item: [(item.variable.name, value) for value in sorted(item.values)])
        self._pair_by_value(lambda item: [frozenset(item.values)] if item.values else [])
        self._pair_by_value(lambda item: sorted(item.values))
        old_only, new_only = old_schemas - new_schemas, new_schemas - old_schemas
        if len(old_only) == len(new_only) == 1:
            self._successors[min(old_only)] = min(new_only)
        renamed = {old: new for old, new in self._successors.items() if old in old_only}

        def place(item: _Declared) -> str:
            return renamed.get(item.schema, item.schema)

        self._pair_by_guess(lambda item: [(place(item), item.variable.name)])
        self._pair_by_guess(lambda item: [item.variable.name])
        self._pair_by_guess(lambda item: [] if item.variable.choices else [(place(item), item.variable.type)])

    def _pair_by_value(self, keys: Callable[[_Declared], Iterable[Hashable]]) -> None:
        """Pair variables that have the same value, so that each is secret if the other is."""
        for removed, added in self._candidates(keys):
            for old, new in zip(removed, cycle(added)) if len(removed) > len(added) else zip(cycle(removed), added):
                self._found.others[old].add(new)
                self._found.others[new].add(old)
                self._successors.setdefault(self._removed[old].schema, self._added[new].schema)
            self._mark_paired(removed, added)

    def _pair_by_guess(self, keys: Callable[[_Declared], Iterable[Hashable]]) -> None:
        """Pair variables whose value changed too. A plain variable that replaces a secret does not become secret."""
        for removed, added in self._candidates(keys):
            if not self._found.marked.isdisjoint(added):
                self._found.marked.update(removed)
            elif len(removed) == len(added) == 1:
                self._found.others[added[0]].add(removed[0])
            self._mark_paired(removed, added)

    def _candidates(self, keys: Callable[[_Declared], Iterable[Hashable]]) -> Iterator[tuple[list[str], list[str]]]:
        """Yield the unpaired removed and added variables for each key that both sides have."""
        names: dict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for index, side in enumerate((self._removed, self._added)):
            for name, item in side.items():
                for key in keys(item):
                    names[key][index].append(name)
        for removed, added in names.values():
            removed, added = [n for n in removed if n in self._removed], [n for n in added if n in self._added]
            if removed and added:
                yield removed, added

    def _mark_paired(self, removed: list[str], added: list[str]) -> None:
        for side, names in ((self._removed, removed), (self._added, added)):
            for name in names:
                del side[name]


def _schemas(snapshot: Snapshot, paths: Iterable[str]) -> Iterator[Schema]:
    for path in sorted(paths):
        folder, _, name = path.rpartition(".")[0].rpartition("/")
        read = {"schemas": snapshot.group, "schemas/jobs": snapshot.job}.get(folder)
        if read and (schema := read(name)):
            yield schema


def _declared(snapshot: Snapshot, paths: Iterable[str]) -> _Variables:
    return {
        global_name(variable.key, schema.name): _Declared(schema.label, variable, set())
        for schema in _schemas(snapshot, paths)
        for variable in schema.variables.values()
    }


def _add_values(snapshot: Snapshot, changed: Collection[str], variables: _Variables) -> None:
    written: list[tuple[str | None, Mapping[str, Definition]]] = [
        *((schema.name, snapshot.defaults(schema).definitions) for schema in _schemas(snapshot, changed)),
        *((schema.name, snapshot.fallback(schema).definitions) for schema in _schemas(snapshot, changed)),
        *((place.job, snapshot.file_settings(place).definitions) for place in filter(None, map(place_of, changed))),
        *((each.place.job, each.settings.definitions) for path in changed if (each := rollout_at(snapshot, path))),
    ]
    for job, definitions in written:
        for key, definition in definitions.items():
            if (item := variables.get(global_name(key, job))) and is_distinctive(definition):
                item.values.add(describe(Definition(*definition)))


def is_distinctive(definition: Definition) -> bool:
    """Return whether two variables that have this value are likely to be the same variable."""
    source = definition.source
    if isinstance(source, Literal):
        return source.data not in (None, "") and not isinstance(source.data, bool)
    return isinstance(source, Reference | Template | Expression)
