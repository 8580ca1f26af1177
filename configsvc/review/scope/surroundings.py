"""The part of a project that bears on some variables.

It follows single variables where `Bearings` follows groups, and so leaves out the jobs that override only the others.
"""

from collections.abc import Collection, Iterator

from configsvc.documents.layout import Place
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import Definition, inputs
from configsvc.model.variables import JOB, RUN, Variable
from configsvc.review.scope.overrides import overriding
from configsvc.review.scope.subset import Members, Owner, Paths, Subset, owner_of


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
    parts = {side: Subset(side, members) for side in distinct}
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
        if schema := owner.schema(snapshot):
            yield from (d for key, d in snapshot.defaults(schema).definitions.items() if key in keys)
        places += [Place(name, owner.group) for name in snapshot.environment_names.values() if owner.group]
    for place in places:
        for key in keys.intersection(definitions := snapshot.settings(place).definitions):
            owners.add(Owner(place.group, place.job, place.customer))
            yield definitions[key]
