"""Where each variable is set, and what a search finds. Each is gathered once for a Snapshot, and goes with it."""

from collections import defaultdict
from typing import NamedTuple
from weakref import WeakKeyDictionary

from configsvc.model.definitions import Definition, describe
from configsvc.model.layout import Place
from configsvc.model.snapshot import Snapshot
from configsvc.model.variables import Variable
from configsvc.resolve.layers import is_inherited


class Setting(NamedTuple):
    place: Place | None
    """None for the schema's default."""
    definition: Definition


class Findable(NamedTuple):
    variable: Variable
    settings: list[Setting]
    text: str
    """Casefolded: its key, descriptions and values."""


_OVERRIDES: WeakKeyDictionary[Snapshot, dict[str, list[Setting]]] = WeakKeyDictionary()
_FINDABLE: WeakKeyDictionary[Snapshot, list[Findable]] = WeakKeyDictionary()


def overrides(snapshot: Snapshot, variable: Variable, environment: str) -> list[Setting]:
    """The values of jobs and customers that take the place of an environment's, inherited ones included."""
    if snapshot not in _OVERRIDES:
        _OVERRIDES[snapshot] = _by_variable(snapshot, with_groups=False)
    settings, key = _OVERRIDES[snapshot].get(variable.key), variable.key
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


def search(snapshot: Snapshot, words: list[str]) -> list[Findable]:
    """The groups' variables that hold all of these casefolded words; first those whose key does."""
    if snapshot not in _FINDABLE:
        _FINDABLE[snapshot] = _findable(snapshot)
    found = _FINDABLE[snapshot]
    for word in words:
        found = [each for each in found if word in each.text]
    return sorted(found, key=lambda each: words[0] not in each.text.partition("\n")[0])


def matching(settings: list[Setting], words: list[str]) -> list[Setting]:
    return [each for each in settings if any(word in describe(each.definition).casefold() for word in words)]


def _findable(snapshot: Snapshot) -> list[Findable]:
    written, found = _by_variable(snapshot, with_groups=True), []
    for group in snapshot.groups():
        defaults = snapshot.defaults(group).definitions
        for variable in group.variables.values():
            key = variable.key
            settings = written[key] + ([Setting(None, defaults[key])] if key in defaults else [])
            texts = [key, variable.description, group.description, *(describe(each.definition) for each in settings)]
            found.append(Findable(variable, settings, "\n".join(texts).casefold()))
    return found


def _by_variable(snapshot: Snapshot, with_groups: bool) -> dict[str, list[Setting]]:
    found = defaultdict(list)
    for environment in snapshot.environment_names.values():
        for place in snapshot.places(environment):
            if with_groups or place.group is None:
                for key, definition in snapshot.settings(place).definitions.items():
                    found[key].append(Setting(place, definition))
    return found
