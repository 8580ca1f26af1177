"""A comparison in pages, each of which parses and computes only what bears on its subjects: groups, and `jobs/NAME`.

Together, the pages hold exactly the changes and declarations of the whole comparison. They do not say which jobs are
affected.
"""

from collections.abc import Collection
from functools import cached_property

from configsvc.documents.snapshot import Snapshot
from configsvc.model.diff import Change, Declaration, Diff
from configsvc.model.variables import JOB, group_of
from configsvc.review.diff.compare import compare
from configsvc.review.diff.declarations import Pairs, of_environments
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
        """Those that may differ, the groups first."""
        words = ["variables", "environments"]
        if self._reached:
            groups, declaring = self._reached.groups, self._search.jobs_mentioning(words, self._reached.jobs)
        else:
            groups = {name for side in self._sides for name in side.group_names}
            declaring = jobs_of(self._search.mentioning(words))
        return [*sorted(groups), *(_JOBS + job for job in sorted(declaring | self._jobs_declared_otherwise))]

    def members(self) -> list[Declaration]:
        """What belongs to no subject: environments, their loads, customers and instances."""
        old, new = (Subset(side, self._reached) if self._reached else side for side in self._sides)
        return list(of_environments(old, new, self._pairs))

    def page(self, subjects: Collection[str]) -> Diff:
        jobs = {subject.removeprefix(_JOBS) for subject in subjects if subject.startswith(_JOBS)}
        groups = {subject for subject in subjects if not subject.startswith(_JOBS)}
        groups, jobs = groups | self._renamed.groups, jobs | self._renamed.jobs
        members, run = self._search.with_inputs(self._search.with_dependents(Members(groups, jobs, set())))
        if run.isdisjoint(VARIES_BY_JOB):
            members = members._replace(jobs=jobs | self._with_values_of_their_own(members))
        old, new = (Subset(side, members) for side in self._sides)
        diff = compare(old, new, self._pairs, intermediates=True)
        return Diff(
            tuple(change for change in diff.changes if _subject_of(change) in subjects),
            tuple(item for item in diff.declarations if item.schema in subjects),
            environments=diff.environments,
            knows_jobs=False,
        )

    @cached_property
    def _reached(self) -> Members | None:
        """None if anything may differ."""
        if any(a != b for a, b in self._pairs) or not is_local(*self._sides, self._search.changed):
            return None
        return self._search.with_dependents(self._search.edited())

    @cached_property
    def _renamed(self) -> Members:
        """The groups and jobs between which variables may have moved. A page needs both to tell a changed reference."""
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
    def _jobs_declared_otherwise(self) -> set[str]:
        return jobs_of([path for path in self._search.changed if path.startswith("schemas/")])

    def _with_values_of_their_own(self, members: Members) -> set[str]:
        """The jobs that may have rows: most only use a group, and parsing one parses all the groups that it uses."""
        schemas = [schema for side in self._sides for name in members.groups if (schema := side.group(name))]
        names = {"variables", "rules", "prefix", *(name for schema in schemas for name in schema.variables)}
        old, new = self._sides
        edited = members.jobs & self._jobs_declared_otherwise
        edited = {job for job in edited if job in old.job_names and job in new.job_names}
        return edited | self._search.jobs_mentioning(names, members.jobs)


def _subject_of(change: Change) -> str:
    group = group_of(change.variable)
    return f"{_JOBS}{change.job}" if group == JOB else group
