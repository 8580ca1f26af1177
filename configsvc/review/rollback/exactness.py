"""Check that a partial rollback gives its runners what they got before, or name the files that prevent it."""

from collections.abc import Iterator
from datetime import datetime

from configsvc.documents.contents import differences
from configsvc.documents.layout import Place, is_rollout
from configsvc.documents.snapshot import Snapshot
from configsvc.model.diff import AFFECTED, Change
from configsvc.model.problems import Problem, Refusal, errors
from configsvc.model.variables import applies, group_of
from configsvc.resolve.plan import Plan, Selection
from configsvc.resolve.select import select
from configsvc.review.diff.compare import compare, compare_rollouts
from configsvc.review.diff.previews import previews
from configsvc.review.diff.sides import Who
from configsvc.review.diff.values import change_between
from configsvc.review.rollback.rollouts import may_reach
from configsvc.review.rollback.scope import RollbackScope, exists, is_in_environment
from configsvc.review.scope.affected import Affected, affected_by_edit
from configsvc.review.scope.subset import owner_of

_MAX_NAMES_SHOWN = 10


def check_exact(
    then: Snapshot, result: Snapshot, environments: list[str], scope: RollbackScope, time: datetime
) -> None:
    """Raise Refusal unless these environments are valid in `result`, and give the scope what it got in `then`."""
    part, paths = affected_by_edit(then, result), list(differences(then.contents, result.contents))
    for environment in environments:
        _Check(then, result, part, paths, environment, scope).run(time)


class _Check:
    def __init__(
        self, then: Snapshot, result: Snapshot, part: Affected, paths: list[str], environment: str, scope: RollbackScope
    ) -> None:
        self._then, self._result, self._part, self._environment, self._scope = then, result, part, environment, scope
        self._lineage = list(dict.fromkeys([*result.lineage(environment)[0], *then.lineage(environment)[0]]))
        self._differing = list(filter(self._may_matter, paths))
        # Jobs that were added or removed since, and new groups, do not affect the jobs that existed then.
        self._jobs = {job for job in then.job_names.keys() & result.job_names.keys() if scope.job in (None, job)}
        self._new_groups = result.group_names.keys() - then.group_names.keys()

    def run(self, time: datetime) -> None:
        schemas = [path for path in self._differing if path.startswith("schemas/")]
        if invalid := errors(self._part.problems([self._environment], strict=False)):
            raise Refusal(self._blocked("would be invalid", schemas or self._differing), *invalid)
        changes, formulas, jobs = self._for_customer() if self._scope.customer else self._for_all_customers()
        changes = list(filter(self._counts, [*changes, *self._through_rollouts(time)]))
        if changes or formulas:
            names = ", ".join(sorted({*formulas, *(change.variable for change in changes)})[:_MAX_NAMES_SHOWN])
            raise Refusal(self._blocked(f"would not get {names} as it was", _causes(changes, self._differing)))
        if self._scope.group is None and (others := sorted(self._jobs & jobs)):
            names = ", ".join(others[:_MAX_NAMES_SHOWN])
            raise Refusal(self._blocked(f"would give {names} another context", schemas or self._differing))

    def _for_all_customers(self) -> tuple[list[Change], list[str], set[str]]:
        """Return the values that differ, the variables whose formulas do, and the jobs that get anything different."""
        pairs, (_, group, job, _) = [(self._environment, self._environment)], self._scope
        diff = compare(self._part.old, self._part.new, pairs, job, rollouts=False)
        formulas = [item.name for item in diff.declarations if item.what == "formula" and group in (None, item.schema)]
        jobs = set(diff.jobs)
        if job in jobs and self._has_job(job):
            # The diff also counts the customers that were added or removed since.
            plans = [select(side, Selection(self._environment, job)) for side in (self._then, self._result)]
            jobs = {job} if _names_and_loads(plans[0]) != _names_and_loads(plans[1]) else set()
        return list(diff.changes), formulas, jobs

    def _for_customer(self) -> tuple[list[Change], list[str], set[str]]:
        """Return the same for one customer. A diff lists a shared value even if this customer overrides it."""
        changes, jobs = [], set()
        for who in self._customers_contexts():
            plans = [select(side, Selection(self._environment, *who)) for side in (self._then, self._result)]
            was, now = map(previews, plans)
            keys = ({key for _, key in plan.selected if plan.entries[key].variable.export} for plan in plans)
            for key in sorted(set[str]().union(*keys)):
                old, new = was.get(key), now.get(key)
                before, after = (p and (p.fingerprint, p.formula, p.with_parameters) for p in (old, new))
                if before != after:
                    changes.append(change_between(self._environment, who, key, old, new))
            if who.job and _names_and_loads(plans[0]) != _names_and_loads(plans[1]):
                jobs.add(who.job)
        return changes, [], jobs

    def _customers_contexts(self) -> Iterator[Who]:
        environment, customer, sides = self._environment, self._scope.customer, (self._then, self._result)
        if not all(customer in side.customers(environment) for side in sides):
            raise Refusal(self._blocked("would not exist", self._differing))
        if not self._scope.job:
            yield Who(customer=customer)
        for job in sorted(self._jobs.intersection(self._part.new.job_names)):
            if self._has_job(job):
                instances = set.intersection(*(set(side.instances(environment, job)) for side in sides))
                yield from (Who(job, instance, customer) for instance in (None, *sorted(instances)))

    def _has_job(self, job: str) -> bool:
        schemas = (side.job(job) for side in (self._then, self._result))
        return all(schema and applies(schema.environments, self._environment) for schema in schemas)

    def _through_rollouts(self, time: datetime) -> Iterator[Change]:
        """Yield what differs only for the runs that have a rollout, because its value has other inputs now."""
        environment, scope = self._environment, self._scope
        for each in compare_rollouts(self._part.old, self._part.new, [(environment, environment)], scope.job):
            if each.kind == AFFECTED and may_reach(self._then.rollouts(environment)[each.name], scope, time):
                yield from (c for c in each.changes if not scope.customer or c.customer in (None, scope.customer))

    def _counts(self, change: Change) -> bool:
        group, place = group_of(change.variable), _place(change)
        if self._scope.group or self._scope.has_owner:
            # Such a rollback neither adds nor removes other jobs' instances or other customers.
            kept = place._replace(instance=None) if self._scope.job and not self._scope.group else place
            if not exists(self._then, kept) or (self._scope.has_owner and not exists(self._result, kept)):
                return False
        return (
            not change.same_value
            and (change.job in self._jobs if change.job else group not in self._new_groups)
            and self._scope.group in (None, group)
        )

    def _may_matter(self, path: str) -> bool:
        """Return whether a document can affect the scope's ordinary values in this environment."""
        owner, scope = owner_of(path), self._scope
        names = (scope.job, owner.job), (scope.customer, owner.customer)
        if is_rollout(path) or any(own and other and own != other for own, other in names):
            return False
        return not path.startswith("environments/") or any(is_in_environment(path, name) for name in self._lineage)

    def _blocked(self, consequence: str, files: list[str]) -> Problem:
        environment, scope = self._environment, self._scope
        who = scope._replace(environment=environment, group=None).label
        listed = ", ".join(files[:_MAX_NAMES_SHOWN])
        message = f"Rolled back alone, {who} {consequence}. These shared files have changed since: {listed}."
        owners = [n for n in self._lineage if n != environment and any(is_in_environment(path, n) for path in files)]
        if owners and all(any(is_in_environment(path, name) for name in owners) for path in files):
            parents = ", then ".join(owners)
            hint = f"It inherits these. First roll back {parents}, or set the old values in {environment} itself."
            return Problem("inherited-change", message, hint, environment=environment)
        given = {"--job": scope.job, "--customer": scope.customer}
        options = " and ".join(option for option, name in given.items() if name) or "--env"
        hint = (
            f"Roll back without {options}, or `ctx set` the old values (`ctx diff {environment} @REVISION`) and push."
        )
        return Problem("shared-change", message, hint, environment=environment)


def _names_and_loads(plan: Plan) -> object:
    names = {(name, key) for name, key in plan.selected if plan.entries[key].variable.export}
    return names, [load._replace(file=None, line=None) for load in plan.loads]


def _place(change: Change) -> Place:
    return Place(change.environment, None, change.job, change.instance, change.customer)


def _causes(changes: list[Change], differing: list[str]) -> list[str]:
    """Return the differing documents that relate to these changes, or all of them if none does."""
    groups = {group_of(key) for change in changes for key in (change.variable, *change.via)}
    stems = {f"schemas/{name}" for name in groups} | {f"schemas/jobs/{change.job}" for change in changes}
    origins = {change.origin.file for change in changes if change.origin}
    return [path for path in differing if path in origins or path.rpartition(".")[0] in stems] or differing
