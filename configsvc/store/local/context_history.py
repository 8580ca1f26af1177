"""Find the revisions that changed what a job or a customer gets.

Each revision is compared with its parent, so a push does not have to record anything for this. The store's indexes
first rule out the revisions that touched only other groups, jobs or customers.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from heapq import merge
from itertools import islice

from configsvc.db.history import History, Version
from configsvc.db.queries import OPEN
from configsvc.documents.contents import InMemory
from configsvc.documents.rollouts import Rollout, WithRollouts
from configsvc.documents.snapshot import Snapshot
from configsvc.model.access import AuditEntry, AuditQuery, Grant
from configsvc.model.definitions import inputs
from configsvc.model.problems import Refusal, unknown
from configsvc.model.variables import applies
from configsvc.review.diff.sides import Side
from configsvc.review.diff.values import Comparison
from configsvc.review.scope.affected import Affected, affected_by_edit
from configsvc.review.scope.subset import Owner, owner_of
from configsvc.store.local.former_names import FormerNames
from configsvc.store.local.snapshot_cache import RevisionWalker, open_revision

_PUBLISHING_ACTIONS = ("push", "rollback", "approve")


class ContextHistory:
    """The history of a job's or a customer's context. With both, it is that job's context for that customer."""

    def __init__(self, history: History, job: str | None, customer: str | None) -> None:
        self._history = history
        self._job, self._job_files = self._documents("job", job, "schemas/jobs/")
        self._customer, self._customer_files = self._documents("customer", customer, "environments/%/customers/")
        self._walker = RevisionWalker(history)
        self._sides = lru_cache(1)(self._open)

    def refuse_unknown(self, grant: Grant) -> None:
        """Refuse a name that no revision has had. A name outside the scope gets the same error."""
        job, customer = self._job, self._customer
        is_job = not job or (self._job_files and job in (grant.jobs or [job]))
        is_customer = not customer or (
            any(grant.covers(path.split("/")[1]) for path in self._customer_files)
            and customer in (grant.customers or [customer])
        )
        if not (is_job and is_customer):
            seen = open_revision(self._history, "head", grant).snapshot
            customers = {name for each in seen.environment_names.values() for name in seen.customers(each)}
            raise Refusal(
                unknown("customer", customer or "", customers) if is_job else unknown("job", job or "", seen.job_names)
            )

    def numbers(self, grant: Grant, environment: str | None, group: str | None) -> Iterator[int]:
        """Yield the revisions that changed the context, newest first. With a group, they must also touch it.

        Before the job or the customer was renamed, they are those that changed the context of its former name.
        """
        former, context, end = FormerNames(self._history), self, OPEN
        groups = None if group is None else [group, *(each.name for each in former.of_schema(group))]
        jobs = [(number, name, None) for name, _, number in former.of("job", self._job)] if self._job else []
        customers = (
            [(number, None, name) for name, _, number in former.of("customer", self._customer)]
            if self._customer
            else []
        )
        for start, job, customer in sorted([*jobs, *customers], key=lambda rename: -rename[0]):
            yield from context._numbers(grant, environment, groups, range(start, end))
            context, end = ContextHistory(self._history, job or context._job, customer or context._customer), start
        yield from context._numbers(grant, environment, groups, range(end))

    def _numbers(self, grant: Grant, environment: str | None, groups: list[str] | None, among: range) -> Iterator[int]:
        touching = self._candidates if groups is None else self._history.touching(groups)
        for number in sorted(filter(among.__contains__, touching), reverse=True):
            names = touching[number] & {environment.casefold()} if environment else touching[number]
            if any(self.changed(number, name) for name in sorted(names) if grant.covers(name)):
                yield number

    def audit(self, query: AuditQuery, find: Callable[[AuditQuery], list[AuditEntry]]) -> list[AuditEntry]:
        """Return the entries from `find`, plus those of the revisions that changed what the job or customer gets."""
        wider = query._replace(job=None, customer=None, limit=OPEN)
        found = (
            find(wider._replace(action=action)) for action in _PUBLISHING_ACTIONS if query.action in (None, action)
        )
        entries = merge(find(query), *found, key=lambda entry: entry.time, reverse=True)
        return list(islice(filter(self._is_relevant, entries), query.limit))

    def changed(self, number: int, environment: str) -> bool:
        """Return whether a revision changed the context in this environment."""
        if environment.casefold() not in self._candidates.get(number, ()) or not (sides := self._sides(number)):
            return False
        old, new = (self._declared_name(side, environment) for side in sides[:2])
        if not (old and new):
            return bool(old or new)
        part = sides[2]()
        if (not self._job or self._job in part.new.job_names) and self._differs(part.old, part.new, old, new):
            return True
        return any(self._differs(*pair, old, new) for pair in self._rollout_sides(sides[0], sides[1], old, new))

    def _differs(self, before: Snapshot, after: Snapshot, old: str, new: str) -> bool:
        # A customer's shared values are compared first, since that parses no job.
        for job in [self._job] if self._job else ["", None]:
            comparison = Comparison(Side(before, old, job), Side(after, new, job), new, two_environments=False)
            if comparison.concerns(self._job, self._customer):
                return True
        return False

    def _rollout_sides(
        self, before: Snapshot, after: Snapshot, old: str, new: str
    ) -> Iterator[tuple[Snapshot, Snapshot]]:
        """Yield pairs of views that differ for the context if the revision changed what a rollout gives it, or when."""
        earlier, later = before.rollouts(old), after.rollouts(new)
        for was, now in ((earlier.get(name), later.get(name)) for name in {**earlier, **later}):
            times = self._times(was), self._times(now)
            if times[0] != times[1]:
                for side, rollout, own in zip((before, after), (was, now), times, strict=True):
                    if rollout and own:
                        yield side, WithRollouts(side, [rollout])
            elif was and now and times[0]:
                is_computed = any(inputs(each.source) for each in now.settings.definitions.values())
                if is_computed or before.contents[was.file] != after.contents[now.file]:
                    yield WithRollouts(before, [was]), WithRollouts(after, [now])

    def _times(self, rollout: Rollout | None) -> object:
        """Return the part of a rollout's schedule that applies to the context, or None if no stage can include it."""
        stages = [
            stage
            for stage in (rollout.schedule.stages if rollout else ())
            if stage.includes(self._job, self._customer)
            or (stage.jobs and not self._job)
            or (stage.customers and not self._customer)
        ]
        return (stages, rollout.schedule.until) if rollout and stages else None

    def _is_relevant(self, entry: AuditEntry) -> bool:
        if entry.action not in _PUBLISHING_ACTIONS:
            return True
        return bool(entry.revision and entry.environment and self.changed(entry.revision, entry.environment))

    def _documents(self, kind: str, name: str | None, folder: str) -> tuple[str | None, dict[str, list[Version]]]:
        """Return the name in the documents' own letter case, and every version of those that declare it."""
        owners = {path: getattr(owner_of(path), kind) for path in (self._history.paths(folder) if name else ())}
        matches = {own for own in owners.values() if own and name and own.casefold() == name.casefold()}
        declared = name if name in matches or not matches else min(matches)
        return declared, self._history.versions([path for path, own in owners.items() if own == declared])

    @cached_property
    def _candidates(self) -> dict[int, set[str]]:
        """Map the revisions that may have changed the context to their environments, casefolded."""
        found = self._history.touching(self._groups() if self._job else None)
        for name, files in ((self._job, self._job_files), (self._customer, self._customer_files)):
            versions = [version for each in files.values() for version in each]
            if name:
                first, last = min((v.first for v in versions), default=OPEN), max((v.last for v in versions), default=0)
                found = {number: names for number, names in found.items() if first <= number <= last + 1}
        return found

    def _groups(self) -> set[str]:
        """Return every group that the job has used, plus the keys for its own and an environment's changes."""
        hashes = {version.hash for versions in self._job_files.values() for version in versions}
        texts = self._history.contents(hashes).values()
        jobs = (Snapshot(InMemory({"schemas/jobs/job.yaml": text})).job("job") for text in texts)
        return {"", f"jobs/{self._job}", *(use.group for job in jobs if job for use in job.uses)}

    def _open(self, number: int) -> tuple[Snapshot, Snapshot, Callable[[], Affected]] | None:
        """Return the parent, the revision and their differing parts, or None if only others' documents changed."""
        if number > 1 and all(map(self._is_unrelated, map(owner_of, self._history.changes(number - 1, number)))):
            return None
        new, old = self._walker.to(number), self._walker.to(number - 1)
        return old, new, lru_cache(1)(lambda: affected_by_edit(old, new))

    def _is_unrelated(self, owner: Owner) -> bool:
        if self._customer and owner.customer:
            return owner.customer != self._customer
        return bool(self._job and owner.job and owner.job != self._job)

    def _declared_name(self, snapshot: Snapshot, environment: str) -> str | None:
        """Return the environment's declared name, or None if it lacks the job or the customer."""
        name = snapshot.environment_names.get(environment.casefold())
        if name is None or (self._customer and self._customer not in snapshot.customers(name)):
            return None
        job = snapshot.job(self._job or "")
        return name if not self._job or (job and applies(job.environments, name)) else None
