"""Compare two configurations page by page. A page parses and computes only what its subjects depend on.

A subject is a group or `jobs/NAME`. Together, the pages hold exactly the changes and declarations of the whole
comparison, but they do not list the affected jobs.
"""

from collections.abc import Collection
from functools import cached_property

from configsvc.documents.snapshot import Snapshot
from configsvc.model.diff import Change, Declaration, Diff, RolloutChange
from configsvc.model.variables import JOB, group_of
from configsvc.review.diff.compare import compare, compare_rollouts
from configsvc.review.diff.declarations import Pairs, environment_declarations
from configsvc.review.scope.affected import is_local
from configsvc.review.scope.dependency_search import VARIES_BY_JOB, DependencySearch
from configsvc.review.scope.subset import Members, Owner, Subset, jobs_of, owner_of

_JOBS = "jobs/"


class Comparer:
    def __init__(self, old: Snapshot, new: Snapshot, pairs: Pairs) -> None:
        self._sides = old, new
        self._pairs = pairs
        self._search = DependencySearch(old, new)

    @cached_property
    def subjects(self) -> list[str]:
        """List the subjects that may differ, groups first."""
        words = ["variables", "environments"]
        if self._affected:
            # A context that is added, or begins to read a group, has rows for that group too.
            groups = self._search.with_inputs(self._affected)[0].groups
            declaring = self._search.jobs_mentioning(words, self._affected.jobs)
        else:
            groups = {name for side in self._sides for name in side.group_names}
            declaring = jobs_of(self._search.mentioning(words))
        return [*sorted(groups), *(_JOBS + job for job in sorted(declaring | self._jobs_with_changed_schemas))]

    def members(self) -> list[Declaration]:
        """List the differences that belong to no subject: environments, their loads, customers and instances."""
        old, new = (Subset(side, self._affected) if self._affected else side for side in self._sides)
        return list(environment_declarations(old, new, self._pairs))

    def rollouts(self) -> tuple[RolloutChange, ...]:
        """List the rollouts that differ, which belong to no subject either."""
        return compare_rollouts(*self._sides, self._pairs, intermediates=True)

    def page(self, subjects: Collection[str]) -> Diff:
        jobs = {subject.removeprefix(_JOBS) for subject in subjects if subject.startswith(_JOBS)}
        groups = {subject for subject in subjects if not subject.startswith(_JOBS)}
        groups, jobs = groups | self._renamed.groups, jobs | self._renamed.jobs
        members, run = self._search.with_inputs(self._search.with_dependents(Members(groups, jobs, set())))
        if run.isdisjoint(VARIES_BY_JOB):
            members = members._replace(jobs=jobs | self._jobs_with_own_values(members))
        old, new = (Subset(side, members) for side in self._sides)
        diff = compare(old, new, self._pairs, intermediates=True, rollouts=False)
        return Diff(
            tuple(change for change in diff.changes if subject_of(change) in subjects),
            tuple(item for item in diff.declarations if item.schema in subjects),
            environments=diff.environments,
            knows_jobs=False,
        )

    @cached_property
    def _affected(self) -> Members | None:
        """Return the affected groups, jobs and customers, or None if anything may differ."""
        if any(a != b for a, b in self._pairs) or not is_local(*self._sides, self._search.changed):
            return None
        return self._search.with_dependents(self._search.edited())

    @cached_property
    def _renamed(self) -> Members:
        """Return the groups and jobs that variables may have moved between, to detect their changed references."""
        losing, gaining = set[Owner](), set[Owner]()
        owners = {owner_of(path) for path in self._search.changed if path.startswith("schemas/")}
        for owner in owners if any(owner.schema(self._sides[0]) for owner in owners) else ():
            old, new = ({"", *schema.variables} if (schema := owner.schema(side)) else set() for side in self._sides)
            losing.update([owner] if old - new else ())
            gaining.update([owner] if new - old else ())
        found = Members(set(), set(), set())
        for owner in losing | gaining if losing and gaining else ():
            found.add(owner)
        return found

    @cached_property
    def _jobs_with_changed_schemas(self) -> set[str]:
        return jobs_of([path for path in self._search.changed if path.startswith("schemas/")])

    def _jobs_with_own_values(self, members: Members) -> set[str]:
        """Return the jobs that may have rows. The others are skipped, as parsing a job parses all its groups."""
        schemas = [schema for side in self._sides for name in members.groups if (schema := side.group(name))]
        variables = [variable for schema in schemas for variable in schema.variables.values()]
        names = {"variables", "rules", "prefix", *(name for v in variables for name in (v.name, v.exported_name))}
        old, new = self._sides
        edited = members.jobs & self._jobs_with_changed_schemas
        edited = {job for job in edited if job in old.job_names and job in new.job_names}
        return edited | self._search.jobs_mentioning(names, members.jobs)


def subject_of(change: Change) -> str:
    """Return the group or `jobs/NAME` that declares a change's variable."""
    group = group_of(change.variable)
    return f"{_JOBS}{change.job}" if group == JOB else group
