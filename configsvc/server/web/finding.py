"""Where each variable is set, and what a search finds. Only documents whose bytes may matter are parsed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from threading import Lock
from typing import NamedTuple
from weakref import ref

from cachetools import LRUCache, cached

from configsvc.model.definitions import Definition, describe
from configsvc.model.layout import Place, place_of
from configsvc.model.mentions import Mentions
from configsvc.model.schema_reader import read_root
from configsvc.model.snapshot import Snapshot
from configsvc.model.variables import Variable, group_of
from configsvc.resolve.layers import is_inherited
from configsvc.review.overriding import overriding
from configsvc.review.parts import owner_of
from configsvc.server.web.spellings import Piece, pieces

_GROUPS_AT_ONCE = 32
_FEW_OVERRIDES = 64
"""More files than this are not parsed to learn their groups: trying each group in turn fills a page sooner."""


class Setting(NamedTuple):
    place: Place | None
    """None for the schema's default."""
    definition: Definition


class Found(NamedTuple):
    variable: Variable
    settings: list[Setting]
    """Those that hold any of the words."""


def overrides(snapshot: Snapshot, variable: Variable, environment: str) -> list[Setting]:
    """The values of jobs and customers that take the place of an environment's, inherited ones included."""
    settings, key = _overrides_in(snapshot, variable.group).get(variable.key), variable.key
    found: dict[Place, Setting] = {}
    for name in snapshot.lineage(environment)[0] if settings else ():
        own = snapshot.settings(Place(name, variable.group)).definitions.get(key)
        if own and (name == environment or is_inherited(variable, own)):
            found.clear()  # A child's own value wins over its parent's overrides.
        for setting in settings or ():
            place, definition = setting
            if place and place.environment == name and (name == environment or is_inherited(variable, definition)):
                found[place._replace(environment=environment)] = setting
    return [Setting(place, setting.definition) for place, setting in found.items()]


@cached(LRUCache(256), key=lambda snapshot, group: (ref(snapshot), group), lock=Lock())
def _overrides_in(snapshot: Snapshot, group: str) -> dict[str, list[Setting]]:
    keys = [variable.key for variable in _variables(snapshot, [group])]
    return _by_variable(snapshot, overriding(snapshot, keys).values())


@cached(LRUCache(32), key=lambda snapshot, words, most: (ref(snapshot), *words, most), lock=Lock())
def search(snapshot: Snapshot, words: list[str], most: int) -> list[Found]:
    """The first so many variables of groups that hold all of these casefolded words; first those whose key does."""
    return list(islice(_Search(snapshot, words), most)) if words else []


class _Search:
    def __init__(self, snapshot: Snapshot, words: list[str]) -> None:
        self._snapshot, self._words = snapshot, words
        self._pieces = {word: pieces(word) for word in words}
        self._like = cache(snapshot.mentions.like)

    def __iter__(self) -> Iterator[Found]:
        groups = list(self._snapshot.group_names)
        for piece in {piece for found in self._pieces.values() for piece in found}:
            groups = self._holding(piece, groups)
        first, named = self._words[0], groups
        for piece in self._pieces[first]:
            declaring, path = self._like(piece.as_key), self._snapshot.layout.listing("schemas").path
            named = [group for group in named if path(group) in declaring or piece.may_start_in(group)]
        given = set()
        for variables in self._batches(named):
            for found in self._among([variable for variable in variables if first in variable.key.casefold()]):
                given.add(found.variable.key)
                yield found
        for variables in self._batches(groups):
            yield from self._among([variable for variable in variables if variable.key not in given])

    def _holding(self, piece: Piece, groups: list[str]) -> list[str]:
        """Those that may show it."""
        paths = self._like(piece.pattern)
        places = list(islice((p for p in map(place_of, paths) if p and not p.group), _FEW_OVERRIDES + 1))
        if len(places) > _FEW_OVERRIDES:
            return groups
        found = {*(owner_of(path).group for path in paths), *map(group_of, _by_variable(self._snapshot, places))}
        found.update(owner_of(path).group for path in self._snapshot.mentions.of(piece.types))
        return [group for group in groups if group in found or piece.may_start_in(group)]

    def _batches(self, groups: list[str]) -> Iterator[list[Variable]]:
        for start in range(0, len(groups), _GROUPS_AT_ONCE):
            yield _variables(self._snapshot, groups[start : start + _GROUPS_AT_ONCE])

    def _among(self, variables: list[Variable]) -> Iterator[Found]:
        snapshot, words = self._snapshot, self._words
        order = {name: number for number, name in enumerate(snapshot.environment_names.values())}
        overridden = _by_variable(snapshot, self._overriding(variables))
        for variable in variables:
            key, group = variable.key, snapshot.group(variable.group)
            assert group
            places = [Place(environment, group.name) for environment in order]
            settings = [Setting(p, d) for p in places if (d := snapshot.settings(p).definitions.get(key))]
            settings += overridden.get(key, ())
            settings += [Setting(None, d) for d in [snapshot.defaults(group).definitions.get(key)] if d]
            settings.sort(key=lambda each: order[each.place.environment] if each.place else len(order))
            texts = [describe(each.definition).casefold() for each in settings]
            whole = "\n".join([key, variable.description, group.description, *texts]).casefold()
            if all(word in whole for word in words):
                shown = zip(settings, texts, strict=True)
                yield Found(variable, [each for each, text in shown if any(word in text for word in words)])

    def _overriding(self, variables: list[Variable]) -> list[Place]:
        """Those in whose values a word may be. To parse a job's file is to parse all the groups that it uses."""
        snapshot, of_words = self._snapshot, self._pieces.values()
        places = overriding(snapshot, [variable.key for variable in variables])
        if not (places and all(of_words)):
            return list(places.values())
        telling = [max(found, key=lambda piece: len(piece.text)) for found in of_words]
        values = Mentions({path: _without_keys(snapshot, path) for path in places})
        types = {name for piece in telling for name in piece.types}
        holding = values.like("|".join(piece.pattern for piece in telling))
        holding.update(overriding(snapshot, [v.key for v in variables if types & {v.type, v.items}]))
        return [place for path, place in places.items() if path in holding]


def _without_keys(snapshot: Snapshot, path: str) -> bytes:
    """The YAML parser says which lines start an entry: one that looks so may be the rest of a text in quotes."""
    root, lines = read_root(snapshot.documents, path, "", []), snapshot.contents[path].splitlines(keepends=True)
    for name, line in root.lines.items() if root else ():
        if line <= len(lines) and re.match(re.escape(name.encode()) + rb":\s", lines[line - 1]):
            lines[line - 1] = lines[line - 1].removeprefix(name.encode())
    return b"".join(lines)


def _variables(snapshot: Snapshot, groups: list[str]) -> list[Variable]:
    return [variable for group in map(snapshot.group, groups) if group for variable in group.variables.values()]


def _by_variable(snapshot: Snapshot, places: Iterable[Place]) -> dict[str, list[Setting]]:
    found = defaultdict(list)
    for place in places:
        for key, definition in snapshot.settings(place).definitions.items():
            found[key].append(Setting(place, definition))
    return found
