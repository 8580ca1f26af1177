"""The search across groups. Its index is made once for a project, and then follows each revision group by group."""

from collections.abc import Collection, Hashable, Iterable
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached

from configsvc.model.definitions import describe
from configsvc.model.layout import Place
from configsvc.model.snapshot import Snapshot
from configsvc.model.variables import Variable
from configsvc.review.bearing import Bearings
from configsvc.review.narrowing import is_local
from configsvc.review.overriding import overriding
from configsvc.server.web.overrides import Setting, by_variable


class Findable(NamedTuple):
    variable: Variable
    settings: list[Setting]
    text: str
    """Casefolded: its key, descriptions and values."""

    def matching(self, words: list[str]) -> list[Setting]:
        return [each for each in self.settings if any(word in describe(each.definition).casefold() for word in words)]


class Index:
    def __init__(self) -> None:
        self._lock = Lock()
        self._snapshot: Snapshot | None = None
        self._groups: dict[str, list[Findable]] = {}

    def search(self, snapshot: Snapshot, words: list[str]) -> list[Findable]:
        """The groups' variables that hold all of these casefolded words; first those whose key does."""
        groups = self.follow(snapshot)
        found = [each for name in snapshot.group_names for each in groups[name] if words[0] in each.text]
        for word in words[1:]:
            found = [each for each in found if word in each.text]
        return sorted(found, key=lambda each: words[0] not in each.variable.key.casefold())

    def follow(self, snapshot: Snapshot) -> dict[str, list[Findable]]:
        with self._lock:
            bearings = Bearings(self._snapshot, snapshot) if self._snapshot else None
            if self._snapshot and bearings and is_local(self._snapshot, snapshot, bearings.changed):
                self._groups = self._groups | _of_edited(snapshot, bearings.edited().groups)
            else:
                places = [place for name in snapshot.environment_names.values() for place in snapshot.places(name)]
                self._groups = _findable(snapshot, snapshot.group_names, places)
            self._snapshot = snapshot
            return self._groups


@cached(LRUCache(8), lock=Lock())
def index_of(project: str, scope: Hashable) -> Index:
    return Index()


def _of_edited(snapshot: Snapshot, groups: Collection[str]) -> dict[str, list[Findable]]:
    keys = [v.key for group in filter(None, map(snapshot.group, groups)) for v in group.variables.values()]
    overrides = overriding(snapshot, keys).values()
    places = [
        place
        for name in snapshot.environment_names.values()
        for place in (*(Place(name, group) for group in groups), *(p for p in overrides if p.environment == name))
    ]
    return _findable(snapshot, groups, places)


def _findable(snapshot: Snapshot, groups: Iterable[str], places: list[Place]) -> dict[str, list[Findable]]:
    written, found = by_variable(snapshot, places), dict[str, list[Findable]]()
    for group in filter(None, map(snapshot.group, groups)):
        defaults, found[group.name] = snapshot.defaults(group).definitions, []
        for variable in group.variables.values():
            key = variable.key
            settings = written[key] + ([Setting(None, defaults[key])] if key in defaults else [])
            texts = [key, variable.description, group.description, *(describe(each.definition) for each in settings)]
            found[group.name].append(Findable(variable, settings, "\n".join(texts).casefold()))
    return found
