"""Find the part of a project that an edit can affect, so that only that part is validated and compared.

Errors that already exist outside that part may go unreported.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from configsvc.documents.layout import is_rollout, place_of
from configsvc.documents.schemas import Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Problem
from configsvc.model.progress import Progress, silently
from configsvc.model.variables import JOB, group_of
from configsvc.resolve.validate import size_problem, validate
from configsvc.review.scope.dependency_search import DependencySearch
from configsvc.review.scope.subset import Members, Owner, Subset, owner_of


class Affected(NamedTuple):
    """The project before and after an edit, reduced to the affected part where that is possible.

    Comparing an environment in `old` with the same one in `new` gives the same result as for the whole project.
    """

    old: Snapshot
    new: Snapshot
    groups: set[str] | None = None
    """The groups that the edit can affect, or None if the Snapshots are whole."""
    whole: Snapshot | None = None
    """The project that `new` is a subset of."""

    def problems(
        self, environments: Collection[str] = (), progress: Progress = silently, strict: bool = True
    ) -> list[Problem]:
        """Return the errors that the edit causes in these environments (or all), and warnings about what it affects."""
        found = validate(self.new, environments, progress=progress, strict=strict, whole=self.whole)
        if self.groups is None:
            return found
        reached = {JOB, *self.groups}
        return [p for p in found if not (p.warning and p.variable and group_of(p.variable) not in reached)]


def affected_by_edit(old: Snapshot, new: Snapshot) -> Affected:
    """Reduce both Snapshots to what the differences between them affect, and to the inputs of that.

    A job's documents affect no other job, and a customer's no other customer, except through distinct variables.
    A rollout counts as the files that `ctx set` would write. Both Snapshots still give every rollout.
    """
    search = DependencySearch(old, new)
    if not is_local(old, new, search.changed) or size_problem(len(new.contents), map(len, new.contents.values())):
        # Fresh Snapshots, so that the caller's do not end up holding a whole parsed project in memory.
        return Affected(Snapshot(old.documents, old.secrets), Snapshot(new.documents, new.secrets))
    edited, shared = search.edited(), search.edited(in_jobs=False)
    for_all, for_jobs = search.with_dependents(shared), search.with_dependents(edited, add_jobs=False)

    def distinct_inputs(start: Members) -> set[str]:
        read = search.with_inputs(start)[0].groups - for_all.groups
        return {name for name in read if _has_distinct(new.group(name))}

    # A context that begins to read a distinct variable may bring a value of it that no context had before.
    distinct = distinct_inputs(for_all._replace(jobs=set()))
    distinct |= {name for name in distinct_inputs(for_all) - distinct if search.may_differ_for(name, for_all.jobs)}
    if edited.jobs:
        read = distinct_inputs(for_jobs._replace(groups=for_jobs.groups | for_all.groups))
        distinct |= {name for name in read if search.may_differ_for(name, edited.jobs)}
    if distinct:
        for_all = search.with_dependents(shared._replace(groups=shared.groups | distinct))
    reached = Members(*map(set.union, for_all, for_jobs))
    members, _ = search.with_inputs(reached)
    if all(owner_of(path).customer for path in search.changed) and not _any_distinct(new, members):
        # Without the second set, a job's override that only one of them reads would be reported as unused.
        members = members._replace(customers=edited.customers | search.customers_changing_inputs(members))
    is_for_jobs = edited.jobs and not any(for_all)
    only_names = members.customers - search.customers_overriding(members) if is_for_jobs else ()
    return Affected(Subset(old, members, only_names), Subset(new, members, only_names), reached.groups, new)


def is_local(old: Snapshot, new: Snapshot, changed: Iterable[str]) -> bool:
    """Return whether the environments are unchanged and each changed file is a rollout or has a known owner."""
    return old.environment_names == new.environment_names and all(_has_known_owner(new, path) for path in changed)


def _has_known_owner(side: Snapshot, path: str) -> bool:
    owner, place = owner_of(path), place_of(path)
    if not (place or is_rollout(path)):
        if owner == Owner():
            return False
    elif path.split("/")[1] not in side.environment_names.values():
        return False
    return path not in side.contents or (
        (owner.group is None or owner.group in side.group_names)
        and (owner.job is None or owner.job in side.job_names)
        and not side.layout.listing(path.rpartition("/")[0]).problems
    )


def _has_distinct(schema: Schema | None) -> bool:
    return schema is not None and any(variable.distinct for variable in schema.variables.values())


def _any_distinct(side: Snapshot, members: Members) -> bool:
    return any(map(_has_distinct, [*map(side.group, members.groups), *map(side.job, members.jobs)]))
