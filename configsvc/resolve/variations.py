"""List the contexts of an environment that differ from each other, each reduced to the variables that differ.

Every job for every customer would make hundreds of thousands of contexts. Instead, the groups are planned once. Each
job, instance and customer then gets a plan of only the variables that its overrides affect, and a job is combined
with a customer only where the two touch the same variables. Every other value of every context equals one of these.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from configsvc.documents.schemas import Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import inputs
from configsvc.model.variables import JOB, applies
from configsvc.resolve.dependencies import DependencyIndex, links_of, neighbours
from configsvc.resolve.layers import Layers
from configsvc.resolve.plan import Plan, Selection
from configsvc.resolve.select import plan_for, selected_variables


class _Footprint(NamedTuple):
    changed: set[str]
    """The keys that have their own value in a selection."""
    touched: set[str]
    """The changed keys, the keys that they affect, and everything that is read to compute and check those."""


class Variations:
    def __init__(self, snapshot: Snapshot, environment: str, job: str | None = None) -> None:
        """Plan the groups of the environment. If `job` is given, all other jobs are left out."""
        self._snapshot = snapshot
        self._job = job
        self._environment = environment
        selection = Selection(environment)
        keys = [variable.key for _, variable in selected_variables(snapshot, selection)]
        self.base = plan_for(snapshot, selection, keys, snapshot.groups())
        """The plan of every group, without a job or a customer."""
        self._per_customer = {key for key, entry in self.base.entries.items() if entry.variable.per_customer}
        self._index = DependencyIndex(links_of(self.base.entries))
        for rule in self.base.rules:
            if group := snapshot.group(rule.group):
                self._index.add_rule(rule, group)

    def __iter__(self) -> Iterator[Plan]:
        yield self.base
        # The customers that change a key, that touch a key, and that have a file for a job.
        changing: dict[str, set[str]] = defaultdict(set)
        touching: dict[str, set[str]] = defaultdict(set)
        with_file: dict[str, set[str]] = defaultdict(set)
        customers = self._snapshot.customers(self._environment)
        for customer in customers:
            plan, footprint = self._vary(Selection(self._environment, customer=customer))
            yield plan
            for index, keys in (
                (changing, footprint.changed),
                (touching, footprint.touched),
                (with_file, self._snapshot.customer_jobs(self._environment, customer)),
            ):
                for key in keys:
                    index[key].add(customer)
        for job in self.jobs():
            needs_all = any(variable.per_customer for variable in job.variables.values())
            for instance in [None, *self._snapshot.instances(self._environment, job.name)]:
                selection = Selection(self._environment, job.name, instance)
                plan, (changed, touched) = self._vary(selection)
                yield plan
                overlapping = neighbours(changing, touched) | neighbours(touching, changed) | with_file[job.name]
                for customer in customers if needs_all else sorted(overlapping):
                    yield self.plan(selection._replace(customer=customer))

    def jobs(self) -> list[Schema]:
        jobs = self._snapshot.jobs() if self._job is None else [self._snapshot.job(self._job)]
        return [job for job in jobs if job and applies(job.environments, self._environment)]

    def plan(self, selection: Selection) -> Plan:
        """Return the part of a selection's plan that may differ from the base plan."""
        return self._vary(selection)[0]

    def _vary(self, selection: Selection) -> tuple[Plan, _Footprint]:
        job = self._snapshot.job(selection.job or "")
        layers = Layers(self._snapshot, selection)
        always_checked = self._index.groups_with_general_rules
        changed = {key for settings in layers.overrides for key in settings.definitions}
        is_plain = job and not (changed or job.variables or job.rules or selection.customer or always_checked)
        changed |= {f"run.{field}" for field in ("job", "instance", "customer") if getattr(selection, field)}
        # Most jobs only use groups, and need no plan of their own.
        if job and is_plain and not any(map(self._index.is_read, changed)):
            return Plan(selection, {}, (), problems=(*layers.problems, *job.problems)), _Footprint(changed, changed)
        if selection.customer:
            changed |= self._per_customer
        if job:
            changed |= {variable.key for variable in job.variables.values()}
        affected = self._index.affected_by(changed)
        schemas = list(always_checked.values())
        if job:
            affected = _used_by(job, affected)
            schemas = [job, *(group for group in schemas if any(use.group == group.name for use in job.uses))]
        plan = plan_for(self._snapshot, selection, sorted(affected), schemas)
        sources = [*(entry.source for entry in plan.entries.values()), *(rule.check for rule in plan.rules)]
        return plan, _Footprint(changed, {*changed, *plan.entries, *(key for s in sources for key in inputs(s))})


def _used_by(job: Schema, keys: set[str]) -> set[str]:
    """Return those of the keys that the job declares or uses."""
    whole = {JOB, *(use.group for use in job.uses if use.names is None)}
    single = {f"{use.group}.{name}" for use in job.uses for name in use.names or ()}
    return {key for key in keys if key in single or key.partition(".")[0] in whole}
