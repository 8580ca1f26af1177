"""One side of a comparison. It looks up values in any context of an environment without computing whole contexts."""

from typing import NamedTuple

from configsvc.documents.schemas import Load, Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import inputs
from configsvc.model.problems import Problem, refuse_errors
from configsvc.model.variables import JOB, group_of
from configsvc.resolve.plan import Plan, Selection
from configsvc.resolve.select import plan_for, selected_variables
from configsvc.resolve.variations import Variations
from configsvc.review.diff.previews import Preview, previews


class Who(NamedTuple):
    """Identifies a context within an environment.

    Its repr is part of the effect digest that is stored with approvals, so the class and its fields keep their names.
    """

    job: str | None = None
    instance: str | None = None
    customer: str | None = None

    @property
    def parents(self) -> list["Who"]:
        """Return the more general contexts that this one overrides."""
        without_job = self._replace(instance=None) if self.instance else self._replace(job=None)
        return [who for who in (without_job, self._replace(customer=None)) if who != self]


class Side:
    def __init__(self, snapshot: Snapshot, environment: str, job: str | None = None) -> None:
        """Evaluate an environment, which has no values if it is absent. Raise Refusal for an unreadable document."""
        self._snapshot = snapshot
        self.invalid: list[Problem] = []
        """The problems of all values, except that a value is missing."""
        self.keys_in_rules: set[str] = set()
        """The keys that rules mention."""
        self._environment = snapshot.environment_names.get(environment.casefold(), "")
        self._variations = Variations(snapshot, self._environment, job) if self._environment else None
        self.jobs = {job.name: job for job in self._variations.jobs()} if self._variations else {}
        self._views = {Who(*plan.selection[1:4]): self._view(plan) for plan in self._variations or ()}
        self.contexts = list(self._views)
        """The contexts that may differ from the more general ones that they override."""
        self._listed = set(self.contexts)
        self._present: dict[Who, bool] = {}

    def has(self, who: Who) -> bool:
        """Return whether a runner can request this context."""
        if who not in self._present:
            self._present[who] = bool(self._environment) and (
                (who.job is None or who.job in self.jobs)
                and (who.instance is None or who.instance in self._snapshot.instances(self._environment, who.job or ""))
                and (who.customer is None or Who(customer=who.customer) in self._listed)
            )
        return self._present[who]

    def is_own(self, who: Who, key: str) -> bool:
        """Return whether a value, or the place that defines it, differs from every more general context."""

        def facts(context: Who) -> object:
            found = self.value(context, key)
            return found and (found.fingerprint, found.entry.winner and found.entry.winner.origin)

        own = facts(who)
        return all(facts(parent) != own for parent in who.parents)

    def view(self, who: Who) -> dict[str, Preview | None]:
        """Return the values of a context that may differ from those of the groups, each after its inputs."""
        if who not in self._views:
            if self._variations is None:
                return {}
            if who.job is not None and who.job not in self.jobs:
                return self.view(Who(customer=who.customer))
            self._views[who] = self._view(self._variations.plan(Selection(self._environment, *who)))
        return self._views[who]

    def value(self, who: Who, key: str) -> Preview | None:
        """Return a variable's value in a context, whether or not the context exports it."""
        view, job = self.view(who), self.jobs.get(who.job or "")
        if key in view:
            return view[key]
        if job and not uses(job, key) and key in self.view(Who()):
            # A job's view leaves out the variables that the job does not use, but the job may still override them.
            return previews(plan_for(self._snapshot, Selection(self._environment, *who), [key])).get(key)
        return self.view(Who()).get(key)

    def as_exported(self, who: Who, key: str, fallback_job: Schema | None = None) -> Preview | None:
        """Return the value, marked as unexported if the job does not use it. `fallback_job` replaces a missing job."""
        job, preview = self.jobs.get(who.job or "", fallback_job), self.value(who, key)
        if preview is None or job is None or uses(job, key):
            return preview
        entry = preview.entry
        return preview._replace(entry=entry._replace(variable=entry.variable._replace(export=False)))

    def names(self, job: str) -> dict[str, str]:
        """Map each name that a job gets to its key."""
        named = selected_variables(self._snapshot, Selection(self._environment, job)) if job in self.jobs else []
        return {name: variable.key for name, variable in named if variable.export}

    def loads(self, job: Schema) -> list[Load]:
        loads = self._snapshot.environment(self._environment).loads if job.loads is None else job.loads
        return [load._replace(file=None, line=None) for load in loads]

    def _view(self, plan: Plan) -> dict[str, Preview | None]:
        refuse_errors(plan.problems)
        self.keys_in_rules.update(key for rule in plan.rules for key in inputs(rule.check))
        return previews(plan, self.invalid)


def uses(job: Schema, key: str) -> bool:
    """Return whether the job declares or uses this variable."""
    group = group_of(key)
    name = key[len(group) + 1 :]
    return group == JOB or any(use.group == group and (use.names is None or name in use.names) for use in job.uses)
