"""One side of a comparison. It looks up values in any context of an environment without computing whole contexts."""

from collections import defaultdict
from typing import NamedTuple

from configsvc.documents.schemas import Load, Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import CUSTOMER_LAYERS, inputs
from configsvc.model.problems import Problem, refuse_errors
from configsvc.model.variables import JOB, group_of
from configsvc.resolve.evaluate import Stage
from configsvc.resolve.pairs import PairChecker
from configsvc.resolve.plan import Entry, Plan, Selection
from configsvc.resolve.select import plan_for, selected_variables
from configsvc.resolve.variations import Cohort, JobPlans, Variations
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
    def __init__(
        self, snapshot: Snapshot, environment: str, job: str | None = None, like: "Side | None" = None
    ) -> None:
        """Evaluate an environment, which has no values if it is absent. Raise Refusal for an unreadable document.

        `like` may differ from this side only in customers' files. The values that no customer sets are taken from it,
        and only that side reports their problems and rules.
        """
        self._like = like
        self._job_plans: JobPlans = like._job_plans if like else {}
        self._snapshot = snapshot
        self._invalid: list[Problem] = []
        self._keys_in_rules: dict[str, set[str | None]] = defaultdict(set)
        """For each key, the jobs that have a rule which mentions it. None stands for the groups."""
        self._environment = snapshot.environment_names.get(environment.casefold(), "")
        self._variations = Variations(snapshot, self._environment, job, self._job_plans) if self._environment else None
        self.jobs = {job.name: job for job in self._variations.jobs()} if self._variations else {}
        self.plans: dict[Who, Plan] = {}
        """The plans of the groups and of each customer, job and instance."""
        self.cohorts: dict[Who, list[Cohort]] = {}
        """For each job and instance, the customers with whom it may have values that neither has alone."""
        for plan, cohorts in self._variations or ():
            self.plans[who := Who(*plan.selection[1:4])] = plan
            if cohorts:
                self.cohorts[who] = cohorts
        self.pair_count = sum(len(cohort) for cohorts in self.cohorts.values() for cohort in cohorts)
        self.customers = {who.customer for who in self.plans if who.customer}
        self._views: dict[Who, dict[str, Preview | None]] = {}
        self._without_overrides: set[Who] = set()
        """The evaluated contexts to which a customer contributes nothing but a name."""
        for who, plan in self.plans.items():
            self._views[who] = like.view(who) if like and not who.customer else self._view(plan)
        self._present: dict[Who, bool] = {}
        self._export_as: dict[str, dict[str, str]] = {}

    def invalid(self) -> list[Problem]:
        """Return the problems of all values, except that a value is missing."""
        found = list(self._invalid)
        if self._variations:
            pairs = PairChecker(self._variations, Stage.PREVIEW, lambda plan: plan._replace(rules=(), problems=()))
            for who, cohorts in self.cohorts.items():
                for _, evaluation in pairs.evaluations(self.plans[who], cohorts):
                    found += [problem for problem in evaluation.problems if problem.code != "missing-value"]
        return found

    def pair_entries(self, who: Who) -> dict[str, Entry]:
        """Return the unevaluated entries behind the values that depend on both the job and the customer."""
        if self._variations is None or who.job not in self.jobs:
            return {}
        plan = self.plans.get(who._replace(customer=None))
        plan = plan or self._variations.plan(Selection(self._environment, who.job, who.instance))
        return (self._variations.paired(plan, who.customer) if who.customer in self.customers else plan).entries

    def staged_pairs(self, other: "Side") -> list[Who]:
        """Return the pairs of a job and a customer that may differ from the other side in their own way, by a stage."""
        return []

    def has(self, who: Who) -> bool:
        """Return whether a runner can request this context."""
        if who not in self._present:
            self._present[who] = bool(self._environment) and (
                (who.job is None or who.job in self.jobs)
                and (who.instance is None or who.instance in self._snapshot.instances(self._environment, who.job or ""))
                and (who.customer is None or who.customer in self.customers)
            )
        return self._present[who]

    def is_in_rule(self, key: str, job: str | None) -> bool:
        """Return whether a rule of a group or of this job mentions a key. Without a job, every job's rules count."""
        jobs = self._keys_in_rules.get(key, set())
        return bool(jobs & {None, job} if job else jobs)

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
            if self._like and who.customer not in self.customers and who in self._like._without_overrides:
                return self._like.view(who)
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

    def state(self, who: Who, key: str) -> tuple[object, ...] | None:
        """Return what identifies a value in an approval's digest. The last item says whether it is exported."""
        p = self.as_exported(who, key)
        return p and (p.fingerprint, p.formula, p.with_parameters, p.secret, p.entry.variable.export)

    def names(self, job: str) -> dict[str, str]:
        """Map each name that a job gets to its key."""
        named = selected_variables(self._snapshot, Selection(self._environment, job)) if job in self.jobs else []
        return {name: variable.key for name, variable in named if variable.export}

    def export_as(self, job: str) -> list[dict[str, str]]:
        """Return the `export_as` names, by key, of a job's own variables and of each group that it uses."""
        schema = self.jobs[job]
        for use in schema.uses:
            if use.group not in self._export_as:
                self._export_as[use.group] = _export_as(self._snapshot.group(use.group))
        return [_export_as(schema), *(self._export_as[use.group] for use in schema.uses)]

    def loads(self, job: Schema) -> list[Load]:
        loads = self._snapshot.environment(self._environment).loads if job.loads is None else job.loads
        return [load._replace(file=None, line=None) for load in loads]

    def _view(self, plan: Plan) -> dict[str, Preview | None]:
        refuse_errors(plan.problems)
        for key in (key for rule in plan.rules for key in inputs(rule.check)):
            self._keys_in_rules[key].add(plan.selection.job)
        if plan.selection.customer and not any(map(_depends_on_customer_files, plan.entries.values())):
            self._without_overrides.add(Who(*plan.selection[1:4]))
        return previews(plan, self._invalid)


def _export_as(schema: Schema | None) -> dict[str, str]:
    return {v.key: v.export_as for v in schema.variables.values() if v.export_as} if schema else {}


def _depends_on_customer_files(entry: Entry) -> bool:
    return bool(entry.problem) or any(definition.origin.layer in CUSTOMER_LAYERS for definition in entry.definitions)


def uses(job: Schema, key: str) -> bool:
    """Return whether the job declares or uses this variable."""
    group = group_of(key)
    name = key[len(group) + 1 :]
    return group == JOB or any(use.group == group and (use.names is None or name in use.names) for use in job.uses)
