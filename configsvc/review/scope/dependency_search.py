"""Search the dependency index of a project without parsing the whole project.

A text search finds the documents that may mention a name. Only those are parsed and added to the index, so the work
depends on how much is affected and not on the size of the project. An answer may include too much, never too little.
"""

from collections.abc import Collection, Iterator
from functools import cached_property

from configsvc.documents.contents import differences
from configsvc.documents.layout import Place, place_of
from configsvc.documents.rollouts import Rollout, rollout_at
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.text_search import TextSearch
from configsvc.documents.value_reader import COMPUTING_KINDS, NO_SETTINGS, Settings
from configsvc.model.definitions import inputs
from configsvc.model.variables import JOB, RUN_CUSTOMER, RUN_INSTANCE, RUN_JOB, RUN_KEYS, Variable, group_of
from configsvc.resolve.dependencies import DependencyIndex, Link, links_of
from configsvc.review.scope.overrides import overriding_places
from configsvc.review.scope.rollouts import (
    all_rollouts,
    customers_named,
    group_or_run_field,
    groups_set_by,
    names_any_job,
    names_in,
    rollout_links,
)
from configsvc.review.scope.subset import Members, Owner, Paths, Subset, jobs_of, owner_of

VARIES_BY_JOB = frozenset([RUN_JOB, RUN_INSTANCE])
"""A value that is computed from one of these may differ for every job, even without an override."""

_NOT_GROUPS = {JOB, *RUN_KEYS}


class DependencySearch:
    """Finds the groups, jobs and customers that depend on each other in either of two Snapshots, which may be the same.

    The names in its index are groups, the fields of `run`, and `job`. The last stands for the variables of all jobs,
    and for the unknown inputs of an invalid definition, so every search includes it. A `per_customer` variable counts
    as reading `run.customer`.
    """

    def __init__(self, old: Snapshot, new: Snapshot) -> None:
        self._old, self._new = old, new
        self._sides = list(dict.fromkeys([old, new]))
        self._paths = Paths(self._sides)
        self.changed = [] if old is new else list(differences(old.contents, new.contents))
        """The paths of the documents that differ."""

    def mentioning(self, names: Collection[str]) -> set[str]:
        """Return the paths of the documents that may mention any of these names."""
        return self._new.mentions.of(names) | self._old_versions.of(names)

    def jobs_mentioning(self, names: Collection[str], jobs: Collection[str]) -> set[str]:
        """Return those of the jobs whose documents may mention any of these names."""
        return jobs_of(self._mentioning_among(self._paths.of_jobs(jobs), names))

    def edited(self, in_jobs: bool = True) -> Members:
        """Return the groups, jobs and customers that the changed documents affect directly.

        Without `in_jobs`, it leaves out what changes only for a job whose own documents are edited.
        """
        found = Members(set(), set(), set())
        for path in self.changed:
            owner, place = owner_of(path), place_of(path)
            is_on_one_side = any(path not in side.contents for side in self._sides)
            if is_on_one_side and place and place.customer and self._is_added_or_removed(place):
                found.groups.add(RUN_CUSTOMER)
                found.customers.add(place.customer)
            for rollout in filter(None, (rollout_at(side, path) for side in self._sides)):
                if in_jobs or not rollout.place.job:
                    found.add(Owner(job=rollout.place.job, customer=rollout.place.customer))
                    found.groups.update(groups_set_by(rollout))
            if owner.job and not in_jobs:
                continue
            found.add(owner)
            for side in self._sides:
                found.groups.update(map(group_of, _settings(side, path).definitions))
                if (place is None or (place.instance and is_on_one_side)) and (job := side.job(owner.job or "")):
                    found.groups.update(use.group for use in job.uses)
        found.groups.discard(JOB)
        return found

    def with_dependents(self, start: Members, add_jobs: bool = True) -> Members:
        """Add the groups that are computed from these, and the jobs and customers that may mention any of them.

        Without `add_jobs`, the documents of all other jobs are ignored.
        """
        jobs, customers = set[str](), set(start.customers)

        def load(names: set[str]) -> Iterator[Link]:
            owners = {path: owner_of(path) for path in self.mentioning(_search_words(names - {JOB}))}
            places = [rollout.place for rollout in self._rollouts if not names.isdisjoint(names_in(rollout))]
            naming = [*(owner.job for owner in owners.values()), *(place.job for place in places)] if add_jobs else ()
            new_jobs = {*start.jobs, *filter(None, naming)} - jobs
            others = [path for path, owner in owners.items() if not owner.job]
            jobs.update(new_jobs)
            customers.update(filter(None, (owners[path].customer for path in others)))
            customers.update(place.customer for place in places if place.customer and not place.job)
            yield from self._links([*others, *self._paths.of_jobs(new_jobs)])
            yield from rollout_links(self._rollouts, jobs)

        groups = DependencyIndex().with_dependents([JOB, *start.groups], load)
        return Members(groups - _NOT_GROUPS, jobs, customers)

    def with_inputs(self, start: Members) -> tuple[Members, set[str]]:
        """Add the groups that these members read, and the customers that may override any of the groups.

        The second result holds the fields of `run` that are read.
        """
        job_paths = self._paths.of_jobs(start.jobs)
        customers = start.customers | self._paths.customers_of_jobs(start.jobs)

        def load(names: set[str]) -> Iterator[Link]:
            groups = names - _NOT_GROUPS
            overrides = [p for p in self.mentioning(groups) if (owner := owner_of(p)).customer and not owner.job]
            customers.update(filter(None, (owner_of(path).customer for path in overrides)))
            return self._links([*self._paths.of_groups(groups), *overrides])

        index = DependencyIndex([*self._links(job_paths), *rollout_links(self._rollouts, start.jobs)])
        found = index.with_inputs([JOB, *start.groups], load)
        customers |= customers_named(self._rollouts, found, start.jobs)
        if RUN_CUSTOMER in found:
            customers = self._paths.customers()
        return Members(found - _NOT_GROUPS, set(start.jobs), customers), found.intersection(RUN_KEYS)

    def customers_overriding(self, members: Members) -> set[str]:
        """Return the customers whose files may set something that these groups or jobs read."""
        used = {
            use.group for side in self._sides for name in members.jobs if (job := side.job(name)) for use in job.uses
        }
        read, _ = self.with_inputs(members._replace(groups=members.groups | used))
        owners = map(owner_of, self.mentioning(read.groups))
        found = {owner.customer for owner in owners if owner.customer and not owner.job}
        found |= customers_named(self._rollouts, read.groups, members.jobs)
        return found | self._paths.customers_of_jobs(members.jobs)

    def customers_changing_inputs(self, members: Members) -> set[str]:
        """Return the customers for whom these jobs may read other variables than they do without a customer."""
        computing = map(owner_of, self.mentioning(COMPUTING_KINDS) & self.mentioning(members.groups))
        found = {owner.customer for owner in computing if owner.customer and not owner.job}
        found |= customers_named(self._rollouts, members.groups, members.jobs)
        return found | self._paths.customers_of_jobs(members.jobs)

    def may_differ_for(self, group: str, jobs: Collection[str]) -> bool:
        """Return whether one of these jobs may get a value of the group that no context without a job has."""
        read, run = self.with_inputs(Members({group}, set(), set()))
        overridden = (key for path in self._paths.of_jobs(jobs) for key in _settings(self._new, path).definitions)
        rolled_out = (name for each in self._rollouts if names_any_job(each, jobs) for name in groups_set_by(each))
        return bool(run & VARIES_BY_JOB) or not read.groups.isdisjoint([*map(group_of, overridden), *rolled_out])

    @cached_property
    def _rollouts(self) -> list[Rollout]:
        return all_rollouts(self._sides)

    @cached_property
    def _old_versions(self) -> TextSearch:
        return TextSearch({path: self._old.contents.get(path, b"") for path in self.changed})

    def _is_added_or_removed(self, place: Place) -> bool:
        """Return whether the customer of this file exists on only one side."""
        listings = [side.layout.listing(f"environments/{place.environment}/customers") for side in self._sides]
        return not all(place.customer in listing.files or place.customer in listing.folders for listing in listings)

    def _links(self, paths: Collection[str]) -> Iterator[Link]:
        """Yield the links between groups that these documents make."""
        # Literal overrides link nothing, and parsing a job's file would parse every group that the job uses.
        computing = self._mentioning_among(paths, [*COMPUTING_KINDS, "rules", "per_customer"]) if paths else ()
        for path in paths:
            if path in computing or owner_of(path).group:
                for side in self._sides:
                    yield from _group_links(side, path)

    def _mentioning_among(self, paths: Collection[str], names: Collection[str]) -> set[str]:
        return TextSearch({p: b"\n".join(side.contents.get(p, b"") for side in self._sides) for p in paths}).of(names)


def subsets_for_variables(names: Collection[str], *sides: Snapshot) -> list[Snapshot]:
    """Reduce valid Snapshots to the contexts in which the named groups or variables may have their own values.

    The names in this index are single variables, so it leaves out the jobs that override only the rest of a group.
    The Snapshots stay whole if a name is not a group or a key, or if a value may differ for every job.
    """
    distinct = list(dict.fromkeys(sides))
    named = [{v.key for side in distinct for v in _declared(side, name)} for name in names]
    members = Members(set(), set(), set())

    def load(keys: set[str]) -> list[Link]:
        return [link for side in distinct for link in _variable_links(side, keys, members)]

    found = DependencyIndex().with_inputs(set[str]().union(*named), load)
    if not all(named) or found & VARIES_BY_JOB:
        return list(sides)
    if RUN_CUSTOMER in found or any(v.per_customer for side in distinct for key in found for v in _declared(side, key)):
        members.customers.update(Paths(distinct).customers())
    for job in (job for side in distinct for name in members.jobs if (job := side.job(name))):
        members.groups.update(use.group for use in job.uses)
    subsets = {side: Subset(side, members) for side in distinct}
    return [subsets[side] for side in sides]


def _search_words(groups: Collection[str]) -> list[str]:
    return [
        *(name for name in groups if name != RUN_CUSTOMER),
        *(["customer", "per_customer"] * (RUN_CUSTOMER in groups)),
    ]


def _settings(side: Snapshot, path: str) -> Settings:
    """Return the values in a file of values, or the fallback values in a schema."""
    if place := place_of(path):
        return side.file_settings(place)
    return side.fallback(schema) if (schema := owner_of(path).schema(side)) else NO_SETTINGS


def _group_links(side: Snapshot, path: str) -> Iterator[Link]:
    written = [_settings(side, path)]
    if path.startswith("schemas/") and (schema := owner_of(path).schema(side)):
        written.append(side.defaults(schema))
        rules, problems = side.rules(schema)
        yield from ((group_or_run_field(key), schema.group) for rule in rules for key in inputs(rule.check))
        if any(variable.per_customer for variable in schema.variables.values()):
            yield RUN_CUSTOMER, schema.group
        if problems:
            yield JOB, schema.group
    for settings in written:
        yield from ((group_or_run_field(needed), group_of(key)) for needed, key in links_of(settings.definitions))
        if settings.all_problems:
            yield JOB, owner_of(path).group or JOB


def _variable_links(snapshot: Snapshot, keys: set[str], owners: Members) -> Iterator[Link]:
    """Yield the inputs of every definition of these keys, and add whoever declares or sets one to `owners`."""
    variables = [variable for key in keys for variable in _declared(snapshot, key)]
    files = {variable.file for variable in variables if variable.file}
    places = overriding_places(snapshot, variables)
    for owner in map(owner_of, files):
        owners.add(owner)
        if schema := owner.schema(snapshot):
            yield from links_of({key: d for key, d in snapshot.defaults(schema).definitions.items() if key in keys})
        places += [Place(name, owner.group) for name in snapshot.environment_names.values() if owner.group]
    for place in places:
        definitions = snapshot.settings(place).definitions
        if found := keys.intersection(definitions):
            owners.add(Owner(place.group, place.job, place.customer))
            yield from links_of({key: definitions[key] for key in found})


def _declared(snapshot: Snapshot, name: str) -> list[Variable]:
    """Return the variables of a group, or those with a key. Several jobs may each declare the key `job.NAME`."""
    group, dot, bare = name.partition(".")
    schemas = [snapshot.group(group)]
    if group == JOB and dot:
        schemas = [snapshot.job(owner_of(p).job or "") for p in snapshot.mentions.of([bare]) if p.startswith("schemas")]
    return [v for schema in schemas if schema for v in schema.variables.values() if not dot or v.key == name]
