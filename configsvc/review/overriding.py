"""The files of jobs and customers that may set some variables, and the part of a project that bears on those."""

from collections.abc import Collection, Iterator

from configsvc.model.definitions import Definition, inputs
from configsvc.model.layout import Place, place_of
from configsvc.model.snapshot import Snapshot
from configsvc.model.variables import JOB, RUN, Variable, group_of
from configsvc.review.parts import Members, Owner, Part, Paths, owner_of


def overriding(snapshot: Snapshot, keys: Collection[str]) -> dict[str, Place]:
    """By path, in order of precedence within an environment. None is parsed, so there may be too many."""
    groups = set(map(group_of, keys))
    paths = snapshot.mentions.of((key.partition(".")[2] for key in keys), prefixed=True)
    places = {path: place for path in paths if (place := place_of(path)) and not place.group}
    if places and JOB not in groups:
        # A bare name stands only in the files of a job whose schema names its group.
        naming = snapshot.mentions.of(groups)
        places = {
            path: place
            for path, place in places.items()
            if path in naming or (place.job and snapshot.layout.path(f"schemas/jobs/{place.job}") in naming)
        }
    known = (item for item in places.items() if item[1].job is None or item[1].job in snapshot.job_names)
    return dict(sorted(known, key=lambda item: (item[1].layer, item[0])))


def around(names: Collection[str], *sides: Snapshot) -> list[Snapshot]:
    """Valid Snapshots, each cut down to the contexts in which these groups or keys may have a value of their own.

    They stay whole for a name that is neither, and where a value may differ for every job.
    """
    distinct = list(dict.fromkeys(sides))
    named = [{v.key for side in distinct for v in _declared(side, name)} for name in names]
    members, found, keys = Members(set(), set(), set()), set[str](), set[str]().union(*named)
    while keys:
        found |= keys
        written = [each for side in distinct for each in _definitions(side, keys, members)]
        keys = {key for definition in written for key in inputs(definition.source)} - found
    if not all(named) or found & {f"{RUN}.job", f"{RUN}.instance"}:
        return list(sides)
    if f"{RUN}.customer" in found or any(v.per_customer for s in distinct for k in found for v in _declared(s, k)):
        members.customers.update(Paths(distinct).customers())
    for job in (job for side in distinct for name in members.jobs if (job := side.job(name))):
        members.groups.update(use.group for use in job.uses)
    parts = {side: Part(side, members) for side in distinct}
    return [parts[side] for side in sides]


def _declared(snapshot: Snapshot, name: str) -> list[Variable]:
    """A group's variables, or those with this key: several jobs may have one."""
    group, dot, bare = name.partition(".")
    schemas = [snapshot.group(group)]
    if group == JOB and dot:
        schemas = [snapshot.job(owner_of(p).job or "") for p in snapshot.mentions.of([bare]) if p.startswith("schemas")]
    return [v for schema in schemas if schema for v in schema.variables.values() if not dot or v.key == name]


def _definitions(snapshot: Snapshot, keys: set[str], owners: Members) -> Iterator[Definition]:
    """Every one of these keys. Whoever declares or sets one is added to `owners`."""
    files = {variable.file for key in keys for variable in _declared(snapshot, key) if variable.file}
    places = list(overriding(snapshot, keys).values())
    for owner in map(owner_of, files):
        owners.add(owner)
        if schema := snapshot.job(owner.job) if owner.job else snapshot.group(owner.group or ""):
            yield from (d for key, d in snapshot.defaults(schema).definitions.items() if key in keys)
        places += [Place(name, owner.group) for name in snapshot.environment_names.values() if owner.group]
    for place in places:
        for key in keys.intersection(definitions := snapshot.settings(place).definitions):
            owners.add(Owner(place.group, place.job, place.customer))
            yield definitions[key]
