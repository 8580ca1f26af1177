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
from configsvc.model.variables import JOB, Variable
from configsvc.resolve.layers import is_inherited
from configsvc.review.scope.subset import Owner, jobs_of, owner_of


class Setting(NamedTuple):
    place: Place | None
    """The file that holds the definition, or None for the schema's default."""
    definition: Definition


def overriding_places(snapshot: Snapshot, variables: Collection[Variable]) -> list[Place]:
    """Return the places of jobs and customers that may set these variables, in order of precedence.

    This is a text search, so some of the places may not set any of them.
    """
    groups = {variable.group for variable in variables}
    paths = snapshot.mentions.of((name for v in variables for name in (v.name, v.exported_name)), prefixed=True)
    places = {path: place for path in paths if (place := place_of(path)) and not place.group}
    schemas = {path for path in paths if path.startswith("schemas/jobs/") and snapshot.environments_with_fallbacks}
    if (places or schemas) and JOB not in groups:
        # A name without its group can occur only in the files of a job whose schema mentions that group.
        naming = snapshot.mentions.of(groups)
        schemas &= naming
        places = {
            path: place
            for path, place in places.items()
            if path in naming or (place.job and snapshot.layout.path(f"schemas/jobs/{place.job}") in naming)
        }
    found = {place for place in places.values() if place.job is None or place.job in snapshot.job_names}
    found.update(place for job in map(snapshot.job, jobs_of(schemas)) if job for place in snapshot.fallback_places(job))
    return sorted(found, key=lambda place: (place.layer, f"{place.stem}.yaml"))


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
    places = overriding_places(snapshot, schema.variables.values() if schema else [])
    return by_variable(snapshot, (place for place in places if owner.job in (None, place.job)))


def by_variable(snapshot: Snapshot, places: Iterable[Place]) -> dict[str, list[Setting]]:
    """Return the definitions in these files, grouped by variable key."""
    found = defaultdict(list)
    for place in places:
        for key, definition in snapshot.settings(place).definitions.items():
            found[key].append(Setting(place, definition))
    return found
