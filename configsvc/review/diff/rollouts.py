"""Compare the rollouts of two configurations, each by what the runs that have it would get.

Nothing here depends on the time, so the result can decide permissions and go into an approval's digest.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from configsvc.documents.contents import differences
from configsvc.documents.layout import place_of
from configsvc.documents.rollouts import Rollout, WithRollouts
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import inputs
from configsvc.model.diff import (
    ADDED,
    AFFECTED,
    CHANGED,
    FINISHED,
    REMOVED,
    Change,
    RolloutChange,
    RolloutSummary,
    StageEffect,
    change_key,
)
from configsvc.model.problems import refuse_errors
from configsvc.model.rollouts import RolloutStage
from configsvc.model.variables import JOB, RUN_CUSTOMER, RUN_KEYS, group_of
from configsvc.review.diff.sides import Side, Who
from configsvc.review.diff.values import Comparison
from configsvc.review.scope.affected import is_local
from configsvc.review.scope.dependency_search import VARIES_BY_JOB, DependencySearch
from configsvc.review.scope.subset import Members, Subset
from configsvc.review.secret_history import with_combined_secrets


class RolloutSides(NamedTuple):
    """The part of an environment that a rollout can affect, on both sides of a change, without and with the rollout."""

    kind: str
    environment: str
    name: str
    old: Rollout | None
    new: Rollout | None
    old_without: Snapshot
    old_with: Snapshot
    new_without: Snapshot
    new_with: Snapshot

    def describe(self, job: str | None, intermediates: bool, strict: bool = False) -> RolloutChange | None:
        """Return the difference, or None if there is none to see. The options are those of `compare`."""
        views = self.old_without, self.old_with, self.new_without, self.new_with
        sides = {view: Side(view, self.environment, job) for view in dict.fromkeys(views)}
        old_without, old_with, new_without, new_with = (sides[view] for view in views)
        if strict and self.new:
            refuse_errors([*self.new.settings.problems, *new_with.invalid()])

        def comparison(before: Side, after: Side) -> Comparison:
            return Comparison(before, after, self.environment, two_environments=False)

        def rows(compared: Comparison, *rollouts: Rollout | None) -> list[Change]:
            stages = [stage for rollout in rollouts if rollout for stage in rollout.schedule.stages]
            return [c for c in compared.listed(job, intermediates) if any(_may_reach(s, c) for s in stages)]

        plain, lasting = comparison(old_without, new_without), comparison(old_with, new_with)
        effect = comparison(new_without, new_with)

        def is_covered(change: Change) -> bool:
            is_set = self.new is not None and change.variable in self.new.settings.definitions
            return not lasting.differs(change) or (is_set and effect.differs(change))

        ordinary = rows(plain, self.old or self.new)
        covered = [change for change in ordinary if not change.same_value and is_covered(change)]
        same = {_outcome(change) for change in ordinary}
        changes = [c for c in rows(lasting, self.old, self.new) if _outcome(c) not in same] if self.old else []
        found = RolloutChange(
            self.kind,
            self.environment,
            self.name,
            changes=tuple(changes),
            covered=tuple(sorted(covered, key=change_key)),
        )
        if self.kind == AFFECTED:
            assert self.new
            jobs = {name for stage in self.new.schedule.stages for name in _jobs(stage, lasting)}
            if not (changes or covered or jobs - plain.jobs()):
                return None
            return found._replace(jobs=tuple(sorted(jobs)))
        old = self.old and _version(self.old, comparison(old_without, old_with))
        new = self.new and _version(self.new, effect)
        jobs = {name for version in (old, new) if version for stage in version.stages for name in stage.jobs_affected}
        values = rows(effect, self.new) if self.new else []
        if self.kind == FINISHED:
            found = found._replace(unaffected_jobs=tuple(sorted(plain.jobs() - lasting.jobs())))
        elif self.kind == ADDED and covered:
            found = found._replace(unaffected_jobs=tuple(sorted(jobs - lasting.jobs())))
        if job and job not in jobs and not (values or changes):
            return None
        return found._replace(old=old, new=new, values=tuple(values), jobs=tuple(sorted(jobs)))

    def facts(self, change: RolloutChange) -> list[object]:
        """List what an approval of this difference covers. It uses fingerprints, as shown values may be masked."""
        found: list[object] = [self.kind, self.environment, self.name, change.jobs]
        if self.kind != AFFECTED:
            found += [_content(self.old), _content(self.new)]
        pairs = (self.old_with, self.new_with, change.changes), (self.new_without, self.new_with, change.values)
        for before, after, changes in (pair for pair in pairs if pair[2]):
            sides = Side(before, self.environment), Side(after, self.environment)
            for each in changes:
                who = Who(each.job, each.instance, each.customer)
                found.append((who, each.variable, [side.state(who, each.variable) for side in sides]))
        return found


class RolloutComparer:
    def __init__(self, old: Snapshot, new: Snapshot) -> None:
        """A subset counts as its whole project, because a rollout may connect it with groups outside it."""
        old, new = (side.whole if isinstance(side, Subset) else side for side in (old, new))
        self.changed = list(differences(old.contents, new.contents))
        self._old, self._new = with_combined_secrets(old, new, self.changed)

    def sides(self, environment: str) -> Iterator[RolloutSides]:
        """Yield the rollouts whose documents differ, and those whose values or inputs the change may affect."""
        if environment.casefold() not in self._new.environment_names:
            return
        was, now = rollouts_of(self._old, environment), rollouts_of(self._new, environment)
        finished = [rollout for name, rollout in was.items() if name not in now and self._is_folded(rollout)]
        for name in sorted({*was, *now}):
            old, new = was.get(name), now.get(name)
            if old and new:
                kind = AFFECTED if _content(old) == _content(new) else CHANGED
            else:
                kind = ADDED if new else FINISHED if old in finished else REMOVED
            if kind == AFFECTED and not self._ordinary_paths:
                continue
            # What is computed from two rollouts that are finished together is unchanged only with both.
            before, after = finished if kind == FINISHED else [old] if old else [], [new] if new else []
            members = self._members([*before, *after])
            if kind != AFFECTED or self._may_affect(members):
                one, other = Subset(self._old, members), Subset(self._new, members)
                views = one, _with(one, before), other, _with(other, after)
                yield RolloutSides(kind, environment, name, old, new, *views)

    @cached_property
    def _search(self) -> DependencySearch:
        return DependencySearch(self._old, self._new)

    @cached_property
    def _ordinary_paths(self) -> list[str]:
        """Return the paths that differ, apart from those of rollouts."""
        return [path for path in self.changed if place_of(path) or path.split("/")[2:3] != ["rollouts"]]

    @cached_property
    def _edited(self) -> Members | None:
        """Return what the change affects directly, or None if it may affect anything."""
        return self._search.edited() if is_local(self._old, self._new, self._ordinary_paths) else None

    def _may_affect(self, members: Members) -> bool:
        if self._edited is None:
            return True
        groups, jobs, _ = self._edited
        return bool(groups & {RUN_CUSTOMER, *members.groups} or jobs & members.jobs)

    def _members(self, rollouts: Sequence[Rollout]) -> Members:
        """Return what these rollouts set, all that is computed from it, and the inputs of both."""
        start, read = Members(set(), set(), set()), set[str]()
        for rollout in rollouts:
            start.groups.update({*map(group_of, rollout.settings.definitions)} - {JOB})
            start.jobs.update(filter(None, [rollout.place.job]))
            start.customers.update(filter(None, [rollout.place.customer]))
            start.customers.update(name for stage in rollout.schedule.stages for name in stage.customers)
            read.update(key for each in rollout.settings.definitions.values() for key in inputs(each.source))
        reached = self._search.with_dependents(start)
        groups = {key if key in RUN_KEYS else group_of(key) for key in read - VARIES_BY_JOB} - {JOB}
        return self._search.with_inputs(reached._replace(groups=reached.groups | groups))[0]

    def _is_folded(self, rollout: Rollout) -> bool:
        """Return whether the new side's ordinary files define each of a rollout's variables as it did."""
        for key, definition in rollout.settings.definitions.items():
            found = self._new.settings(rollout.place_of(key)).definitions.get(key)
            if found is None or found.meaning != definition.meaning:
                return False
        return bool(rollout.settings.definitions)


def rollouts_of(snapshot: Snapshot, environment: str) -> Mapping[str, Rollout]:
    """Return an environment's rollouts, or none if the environment does not exist."""
    return snapshot.rollouts(environment) if environment.casefold() in snapshot.environment_names else {}


def _with(snapshot: Snapshot, rollouts: Sequence[Rollout]) -> Snapshot:
    return WithRollouts(snapshot, rollouts) if rollouts else snapshot


def meaning(rollout: Rollout) -> str:
    """Return a text that is equal for rollouts that no run can tell apart."""
    schedule = rollout.schedule
    stages = [(s.start.isoformat(), sorted(s.jobs), sorted(s.customers), s.after_successes) for s in schedule.stages]
    values = [(key, each.meaning) for key, each in sorted(rollout.settings.definitions.items())]
    errors = [problem.code for problem in rollout.settings.all_problems if not problem.warning]
    return ascii((tuple(rollout.place), stages, schedule.until and schedule.until.isoformat(), values, errors))


def _content(rollout: Rollout | None) -> tuple[str, str] | None:
    """Return all that a rollout's document says, without its layout and comments."""
    return (rollout.description, meaning(rollout)) if rollout else None


def _version(rollout: Rollout, effect: Comparison) -> RolloutSummary:
    stages = (StageEffect(*stage, tuple(sorted(_jobs(stage, effect)))) for stage in rollout.schedule.stages)
    _, _, job, instance, customer = rollout.place
    variables = tuple(sorted(rollout.settings.definitions))
    return RolloutSummary(rollout.description, job, instance, customer, variables, (*stages,), rollout.schedule.until)


def _jobs(stage: RolloutStage, compared: Comparison) -> set[str]:
    """Return the jobs that get something different in a run that the stage includes."""
    jobs = compared.jobs()
    if stage.is_for_everyone:
        return jobs
    return {job for job in jobs if job in stage.jobs or any(compared.differs_for(job, c) for c in stage.customers)}


def _may_reach(stage: RolloutStage, change: Change) -> bool:
    """Return whether a stage can include a change's context. Any job may run as a child of the stage's jobs."""
    return not stage.customers or bool(stage.jobs) or change.customer in (None, *stage.customers)


def _outcome(change: Change) -> str:
    return repr(change[:8])
