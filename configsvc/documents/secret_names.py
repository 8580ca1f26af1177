"""Find the variables that a change marks secret, and follow them through renames.

A variable that one revision marks is a secret in all revisions, under every name that it has had. Documents do not
record a rename, so it is inferred from the variables that go and come in one change. In doubt a removed variable counts
as a new secret's earlier name, since that only masks history.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from itertools import cycle
from typing import NamedTuple

from configsvc.documents.layout import place_of
from configsvc.documents.schemas import Schema
from configsvc.documents.snapshot import Snapshot, lasting_name
from configsvc.documents.text_search import Mentions
from configsvc.model.definitions import Definition, Expression, Literal, Reference, Template, describe
from configsvc.model.variables import Variable


class SecretChanges(NamedTuple):
    """Variables are named by `lasting_name`."""

    marked: set[str]
    """Those that the changed schemas mark secret."""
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
        paths = sorted(Mentions({path: new.contents.get(path, b"") for path in paths}).of(["secret"]))
    after = _declared(new, paths)
    found = SecretChanges({name for name, item in after.items() if item.variable.secret}, defaultdict(set))
    gone = {name: item for name, item in before.items() if name not in after}
    came = {name: item for name, item in after.items() if name not in before}
    if gone and came:
        _add_values(old, changed, gone)
        _add_values(new, changed, came)
        schemas = ({item.schema for item in side.values()} for side in (before, after))
        _Renames(gone, came, found).find(*schemas)
    return found


def with_other_names(names: Iterable[str], others: Callable[[set[str]], Iterable[str]]) -> set[str]:
    """Return these names and every other name that can be reached from them through `others`."""
    found: set[str] = set()
    fresh = set(names)
    while fresh:
        found |= fresh
        fresh = set(others(fresh)) - found
    return found


def marked_in(snapshot: Snapshot, paths: Iterable[str]) -> set[str]:
    """The variables that these documents mark secret."""
    return {name for name, item in _declared(snapshot, paths).items() if item.variable.secret}


def unmarked_in(snapshot: Snapshot, names: Iterable[str]) -> set[str]:
    """Return the given variables that the snapshot declares without `secret`."""
    wanted = set(names)
    paths = (snapshot.layout.path(f"schemas/{label}") for label in {name.partition(":")[0] for name in wanted})
    declared = _declared(snapshot, filter(None, paths))
    return {name for name, item in declared.items() if name in wanted and not item.variable.secret}


class _Renames:
    """Pair the variables that go with those that come, the surest pairs first."""

    def __init__(self, gone: _Variables, came: _Variables, found: SecretChanges) -> None:
        self._gone, self._came, self._found = gone, came, found
        self._successors: dict[str, str] = {}
        """For a schema, the one to which its variables went."""

    def find(self, old_schemas: set[str], new_schemas: set[str]) -> None:
        self._pair_alike(lambda item: [(item.variable.name, frozenset(item.values))] if item.values else [])
        self._pair_alike(lambda item: [(item.variable.name, value) for value in sorted(item.values)])
        self._pair_alike(lambda item: [frozenset(item.values)] if item.values else [])
        self._pair_alike(lambda item: sorted(item.values))
        removed, added = old_schemas - new_schemas, new_schemas - old_schemas
        if len(removed) == len(added) == 1:
            self._successors[min(removed)] = min(added)
        renamed = {old: new for old, new in self._successors.items() if old in removed}

        def place(item: _Declared) -> str:
            return renamed.get(item.schema, item.schema)

        self._guess(lambda item: [(place(item), item.variable.name)])
        self._guess(lambda item: [item.variable.name])
        self._guess(lambda item: [] if item.variable.choices else [(place(item), item.variable.type)])

    def _pair_alike(self, keys: Callable[[_Declared], Iterable[Hashable]]) -> None:
        """The same value stands under both names, so each is secret if the other is."""
        for gone, came in self._sharing(keys):
            for old, new in zip(gone, cycle(came)) if len(gone) > len(came) else zip(cycle(gone), came):
                self._found.others[old].add(new)
                self._found.others[new].add(old)
                self._successors.setdefault(self._gone[old].schema, self._came[new].schema)
            self._settle(gone, came)

    def _guess(self, keys: Callable[[_Declared], Iterable[Hashable]]) -> None:
        """The value changed with the name. A plain variable that replaces a secret does not become one."""
        for gone, came in self._sharing(keys):
            if not self._found.marked.isdisjoint(came):
                self._found.marked.update(gone)
            elif len(gone) == len(came) == 1:
                self._found.others[came[0]].add(gone[0])
            self._settle(gone, came)

    def _sharing(self, keys: Callable[[_Declared], Iterable[Hashable]]) -> Iterator[tuple[list[str], list[str]]]:
        """For each key that both sides have, their variables that are not paired yet."""
        names: dict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for index, side in enumerate((self._gone, self._came)):
            for name, item in side.items():
                for key in keys(item):
                    names[key][index].append(name)
        for gone, came in names.values():
            gone, came = [n for n in gone if n in self._gone], [n for n in came if n in self._came]
            if gone and came:
                yield gone, came

    def _settle(self, gone: list[str], came: list[str]) -> None:
        for side, names in ((self._gone, gone), (self._came, came)):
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
        lasting_name(variable.key, schema.name): _Declared(schema.label, variable, set())
        for schema in _schemas(snapshot, paths)
        for variable in schema.variables.values()
    }


def _add_values(snapshot: Snapshot, changed: Collection[str], variables: _Variables) -> None:
    written: list[tuple[str | None, Mapping[str, Definition]]] = [
        *((schema.name, snapshot.defaults(schema).definitions) for schema in _schemas(snapshot, changed)),
        *((place.job, snapshot.settings(place).definitions) for place in filter(None, map(place_of, changed))),
    ]
    for job, definitions in written:
        for key, definition in definitions.items():
            if (item := variables.get(lasting_name(key, job))) and _is_telling(definition):
                item.values.add(describe(Definition(*definition)))


def _is_telling(definition: Definition) -> bool:
    """Whether two variables that have this value are likely to be one."""
    source = definition.source
    if isinstance(source, Literal):
        return source.data not in (None, "") and not isinstance(source.data, bool)
    return isinstance(source, Reference | Template | Expression)
