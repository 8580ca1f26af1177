"""Find the revisions that changed what a job or a customer gets.

Each is decided by comparing the revision with its parent, so a push records nothing for it. The store's indexes first
rule out the revisions that touched only other groups, jobs or customers.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from heapq import merge
from itertools import islice

from configsvc.db.history import History, Version
from configsvc.db.queries import OPEN
from configsvc.documents.contents import InMemory
from configsvc.documents.snapshot import Snapshot
from configsvc.model.access import AuditEntry, AuditQuery, Grant
from configsvc.model.problems import Refusal, unknown
from configsvc.model.variables import applies
from configsvc.review.diff.sides import Side
from configsvc.review.diff.values import Comparison
from configsvc.review.scope.affected import Affected, affected_by_edit
from configsvc.review.scope.subset import Owner, owner_of
from configsvc.store.local.revisions import Walk, opened

_PUBLISHING = ("push", "rollback", "approve")


class ContextHistory:
    """With both a job and a customer, it is about what that job gets for that customer."""

    def __init__(self, history: History, job: str | None, customer: str | None) -> None:
        self._history = history
        self._job, self._job_files = self._documents("job", job, "schemas/jobs/")
        self._customer, self._customer_files = self._documents("customer", customer, "environments/%/customers/")
        self._walk = Walk(history)
        self._sides = lru_cache(1)(self._open)

    def refuse_unknown(self, grant: Grant) -> None:
        """Refuse a name that no revision has had, and alike one that is outside the scope."""
        job, customer = self._job, self._customer
        is_job = not job or (self._job_files and job in (grant.jobs or [job]))
        is_customer = not customer or (
            any(grant.covers(path.split("/")[1]) for path in self._customer_files)
            and customer in (grant.customers or [customer])
        )
        if not (is_job and is_customer):
            seen = opened(self._history, "head", grant).snapshot
            customers = {name for each in seen.environment_names.values() for name in seen.customers(each)}
            raise Refusal(
                unknown("customer", customer or "", customers) if is_job else unknown("job", job or "", seen.job_names)
            )

    def numbers(self, grant: Grant, environment: str | None, group: str | None) -> Iterator[int]:
        """The revisions that changed it, the newest first. With a group, only where they also touched that."""
        touching = self._candidates if group is None else self._history.touching([group])
        for number in sorted(touching, reverse=True):
            names = touching[number] & {environment.casefold()} if environment else touching[number]
            if any(self.changed(number, name) for name in sorted(names) if grant.covers(name)):
                yield number

    def audit(self, query: AuditQuery, find: Callable[[AuditQuery], list[AuditEntry]]) -> list[AuditEntry]:
        """Return the entries from `find`, plus those of the revisions that changed what the job or customer gets."""
        wider = query._replace(job=None, customer=None, limit=OPEN)
        found = (find(wider._replace(action=action)) for action in _PUBLISHING if query.action in (None, action))
        entries = merge(find(query), *found, key=lambda entry: entry.time, reverse=True)
        return list(islice(filter(self._concerns, entries), query.limit))

    def changed(self, number: int, environment: str) -> bool:
        if environment.casefold() not in self._candidates.get(number, ()) or not (sides := self._sides(number)):
            return False
        old, new = (self._spelled_if_present(side, environment) for side in sides[:2])
        if not (old and new):
            return bool(old or new)
        part = sides[2]()
        if self._job and self._job not in part.new.job_names:
            return False
        # A customer's shared values are compared first, since that parses no job.
        for job in [self._job] if self._job else ["", None]:
            comparison = Comparison(Side(part.old, old, job), Side(part.new, new, job), new, two_environments=False)
            if comparison.concerns(self._job, self._customer):
                return True
        return False

    def _concerns(self, entry: AuditEntry) -> bool:
        if entry.action not in _PUBLISHING:
            return True
        return bool(entry.revision and entry.environment and self.changed(entry.revision, entry.environment))

    def _documents(self, kind: str, name: str | None, folder: str) -> tuple[str | None, dict[str, list[Version]]]:
        """The name as the documents spell it, and every version of those that declare it."""
        owners = {path: getattr(owner_of(path), kind) for path in (self._history.paths(folder) if name else ())}
        alike = {own for own in owners.values() if own and name and own.casefold() == name.casefold()}
        spelled = name if name in alike or not alike else min(alike)
        return spelled, self._history.versions([path for path, own in owners.items() if own == spelled])

    @cached_property
    def _candidates(self) -> dict[int, set[str]]:
        """The revisions that may have changed it, each with those environments, casefolded."""
        found = self._history.touching(self._groups() if self._job else None)
        for name, files in ((self._job, self._job_files), (self._customer, self._customer_files)):
            versions = [version for each in files.values() for version in each]
            if name:
                first, last = min((v.first for v in versions), default=OPEN), max((v.last for v in versions), default=0)
                found = {number: names for number, names in found.items() if first <= number <= last + 1}
        return found

    def _groups(self) -> set[str]:
        """All that the job has ever used, with the names under which its own and an environment's changes stand."""
        hashes = {version.hash for versions in self._job_files.values() for version in versions}
        texts = self._history.contents(hashes).values()
        jobs = (Snapshot(InMemory({"schemas/jobs/job.yaml": text})).job("job") for text in texts)
        return {"", f"jobs/{self._job}", *(use.group for job in jobs if job for use in job.uses)}

    def _open(self, number: int) -> tuple[Snapshot, Snapshot, Callable[[], Affected]] | None:
        """The parent, the revision, and the parts of them that differ. None if it changed only others' documents."""
        if number > 1 and all(map(self._is_of_another, map(owner_of, self._history.changes(number - 1, number)))):
            return None
        new, old = self._walk.to(number), self._walk.to(number - 1)
        return old, new, lru_cache(1)(lambda: affected_by_edit(old, new))

    def _is_of_another(self, owner: Owner) -> bool:
        if self._customer and owner.customer:
            return owner.customer != self._customer
        return bool(self._job and owner.job and owner.job != self._job)

    def _spelled_if_present(self, snapshot: Snapshot, environment: str) -> str | None:
        """The environment's name, if it has the job and the customer."""
        name = snapshot.environment_names.get(environment.casefold())
        if name is None or (self._customer and self._customer not in snapshot.customers(name)):
            return None
        job = snapshot.job(self._job or "")
        return name if not self._job or (job and applies(job.environments, name)) else None
