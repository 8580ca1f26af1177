"""Find where jobs and customers override a variable. Only the documents that may mention it are parsed."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from threading import Lock
from typing import NamedTuple
from weakref import ref

from cachetools import LRUCache, cached

from configsvc.documents.layout import Place, place_of
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import Definition
from configsvc.model.variables import JOB, Variable, group_of
from configsvc.resolve.layers import is_inherited
from configsvc.review.scope.subset import Owner, owner_of


class Setting(NamedTuple):
    place: Place | None
    """The file that holds the definition, or None for the schema's default."""
    definition: Definition


def override_files(snapshot: Snapshot, keys: Collection[str]) -> dict[str, Place]:
    """Return the job and customer files that may set these keys, by path and in order of precedence.

    This is a text search, so some of the files may not set any of the keys.
    """
    groups = set(map(group_of, keys))
    paths = snapshot.mentions.of((key.partition(".")[2] for key in keys), prefixed=True)
    places = {path: place for path in paths if (place := place_of(path)) and not place.group}
    if places and JOB not in groups:
        # A name without its group can occur only in the files of a job whose schema mentions that group.
        naming = snapshot.mentions.of(groups)
        places = {
            path: place
            for path, place in places.items()
            if path in naming or (place.job and snapshot.layout.path(f"schemas/jobs/{place.job}") in naming)
        }
    known = (item for item in places.items() if item[1].job is None or item[1].job in snapshot.job_names)
    return dict(sorted(known, key=lambda item: (item[1].layer, item[0])))


def overrides(snapshot: Snapshot, variable: Variable, environment: str) -> list[Setting]:
    """Return the job and customer overrides of a variable in an environment, including inherited ones."""
    settings, key = _overrides_in(snapshot, owner_of(variable.file or "")).get(variable.key), variable.key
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


@cached(LRUCache(256), key=lambda snapshot, owner: (ref(snapshot), owner), lock=Lock())
def _overrides_in(snapshot: Snapshot, owner: Owner) -> dict[str, list[Setting]]:
    schema = snapshot.job(owner.job) if owner.job else snapshot.group(owner.group or "")
    places = override_files(snapshot, [variable.key for variable in schema.variables.values()] if schema else [])
    return by_variable(snapshot, (place for place in places.values() if owner.job in (None, place.job)))


def by_variable(snapshot: Snapshot, places: Iterable[Place]) -> dict[str, list[Setting]]:
    """Return the definitions in these files, grouped by variable key."""
    found = defaultdict(list)
    for place in places:
        for key, definition in snapshot.settings(place).definitions.items():
            found[key].append(Setting(place, definition))
    return found
