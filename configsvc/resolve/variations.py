"""List the contexts of an environment that differ from each other, each reduced to the variables that differ.

Every job for every customer would make hundreds of thousands of contexts. Instead, the groups are planned once. Each
job, instance and customer then gets a plan of only the variables that its overrides affect, and a job is paired with a
customer only where the two touch the same variables. Every other value of every context equals one of these.

Even those pairs can be millions, so they are not planned here. A job's customers come in cohorts, and the plan of one
member shows how the job computes its values for all of them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from configsvc.documents.schemas import Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import CUSTOMER_LAYERS, Definition, Layer, Literal, Name, Template, inputs, references
from configsvc.model.variables import JOB, RUN_CUSTOMER, RUN_INSTANCE, RUN_JOB, applies
from configsvc.resolve.dependencies import DependencyIndex, links_of, neighbours
from configsvc.resolve.layers import Layers
from configsvc.resolve.order import evaluation_order
from configsvc.resolve.plan import Entry, Plan, Selection
from configsvc.resolve.select import plan_for, selected_variables

Cohort = tuple[str, ...]
"""Customers whose overrides have the same structure, as far as they matter to one job. Only their data differs."""

_JOB_LAYERS = (Layer.JOB, Layer.INSTANCE, Layer.CUSTOMER_JOB)


class _Footprint(NamedTuple):
    changed: set[str]
    """The keys that have their own value in a selection."""
    touched: set[str]
    """The changed keys, the keys that they affect, and everything that is read to compute and check those."""


class _Customer(NamedTuple):
    plan: Plan
    structures: dict[str, object]
    """The structure of its overrides, by key."""
    keys_touched_by_override: dict[str, set[str]]
    """For each override that has inputs, the keys that it touches."""
    is_readable: bool


class _Customers(NamedTuple):
    by_name: dict[str, _Customer]
    changing: dict[str, set[str]]
    touching: dict[str, set[str]]
    with_file: dict[str, set[str]]
    """The customers that change a key, that touch a key, and that have a file for a job."""


JobPlans = dict[Selection, tuple[Plan, _Footprint]]
"""The plans of jobs and instances. Snapshots that differ only in customers' files can share them."""


class Variations:
    def __init__(
        self, snapshot: Snapshot, environment: str, job: str | None = None, job_plans: JobPlans | None = None
    ) -> None:
        """Plan the groups of the environment. If `job` is given, all other jobs are left out."""
        self._job_plans = job_plans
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
        self._cohorts: dict[object, list[Cohort]] = {}

    def __iter__(self) -> Iterator[tuple[Plan, list[Cohort]]]:
        """Yield the plan of the groups and of each customer, job and instance, with the customers to pair it with."""
        yield self.base, []
        for customer in self._customers.by_name.values():
            yield customer.plan, []
        for job in self.jobs():
            for instance in [None, *self._snapshot.instances(self._environment, job.name)]:
                plan, footprint = self._vary_job(Selection(self._environment, job.name, instance))
                yield plan, self._cohorts_of(job, plan, footprint)

    def jobs(self) -> list[Schema]:
        jobs = self._snapshot.jobs() if self._job is None else [self._snapshot.job(self._job)]
        return [job for job in jobs if job and applies(job.environments, self._environment)]

    def plan(self, selection: Selection) -> Plan:
        """Return the part of a selection's plan that may differ from the base plan."""
        return self._vary(selection)[0]

    def customer_plan(self, customer: str) -> Plan:
        return self._customers.by_name[customer].plan

    def paired(self, plan: Plan, customer: str) -> Plan:
        """Return the part of a job's plan for a customer that may differ from the job's own and the customer's own.

        `plan` is the job's own. It is reused if the customer contributes nothing to it but a name.
        """
        selection, own = plan.selection._replace(customer=customer), self._customers.by_name[customer]
        if (
            own.keys_touched_by_override
            or customer in self._customers.with_file.get(selection.job or "", ())
            or any(key in own.structures or entry.problem for key, entry in plan.entries.items())
        ):
            return self.plan(selection)
        return plan._replace(selection=selection)

    @cached_property
    def _customers(self) -> _Customers:
        found = _Customers({}, defaultdict(set), defaultdict(set), defaultdict(set))
        for name in self._snapshot.customers(self._environment):
            plan, footprint = self._vary(Selection(self._environment, customer=name))
            found.by_name[name] = self._customer(plan)
            for index, keys in (
                (found.changing, footprint.changed),
                (found.touching, footprint.touched),
                (found.with_file, self._snapshot.customer_jobs(self._environment, name)),
            ):
                for key in keys:
                    index[key].add(name)
        return found

    def _customer(self, plan: Plan) -> _Customer:
        structures: dict[str, object] = {}
        keys_touched_by_override: dict[str, set[str]] = {}
        for key, entry in plan.entries.items():
            if own := [definition for definition in entry.definitions if definition.origin.layer is Layer.CUSTOMER]:
                structures[key] = tuple(map(_structure, own))
                if inputs(own[-1].source):
                    affected = sorted(self._index.affected_by([key]))
                    keys_touched_by_override[key] = _touched(plan_for(self._snapshot, plan.selection, affected))
        overrides = Layers(self._snapshot, plan.selection).overrides
        return _Customer(plan, structures, keys_touched_by_override, all(settings.readable for settings in overrides))

    def _cohorts_of(self, job: Schema, plan: Plan, footprint: _Footprint) -> list[Cohort]:
        _, changing, touching, with_file = self._customers
        changed = frozenset(key for key in footprint.changed if key in touching)
        touched = frozenset(key for key in footprint.touched if key in changing)
        needs_all = any(variable.per_customer for variable in job.variables.values())
        # A customer's formula can bring in an override that the job's own plan lacks, and so any other input.
        unplanned = changed.difference(plan.entries, [RUN_JOB, RUN_INSTANCE])
        overrides = Layers(self._snapshot, plan.selection).overrides if unplanned else ()
        may_read_any_override = any(
            key in unplanned for settings in overrides for _, key in links_of(settings.definitions)
        )
        key = changed, touched, needs_all, may_read_any_override
        if key not in self._cohorts:
            self._cohorts[key] = self._group_customers(*key)
        if alone := with_file.get(job.name):
            others = (tuple(name for name in cohort if name not in alone) for cohort in self._cohorts[key])
            return [*((name,) for name in sorted(alone)), *filter(None, others)]
        return self._cohorts[key]

    def _group_customers(
        self, changed: frozenset[str], touched: frozenset[str], needs_all: bool, may_read_any_override: bool
    ) -> list[Cohort]:
        """Group the customers that overlap with a job which changes and touches these keys."""
        by_name, changing, touching, _ = self._customers
        cohorts: dict[object, list[str]] = defaultdict(list)
        for name in by_name if needs_all else sorted(neighbours(changing, touched) | neighbours(touching, changed)):
            _, structures, by_override, is_readable = by_name[name]
            relevant: Collection[str] = touched
            if reached := [keys for key, keys in by_override.items() if key in touched or not changed.isdisjoint(keys)]:
                relevant = structures if may_read_any_override else touched.union(*reached)
            cohorts[is_readable, frozenset(item for item in structures.items() if item[0] in relevant)].append(name)
        return list(map(tuple, cohorts.values()))

    def _vary_job(self, selection: Selection) -> tuple[Plan, _Footprint]:
        plans = {} if self._job_plans is None else self._job_plans
        if selection not in plans:
            plans[selection] = self._vary(selection)
        return plans[selection]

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
        return plan, _Footprint(changed, changed | _touched(plan))


class Dependence(NamedTuple):
    """The keys of a pair's plan that depend on its job or instance, and those that depend on its customer."""

    on_job: set[str]
    on_customer: set[str]
    on_both: list[str]
    """The keys that depend on both, inputs first. Every other value is the job's own or the customer's own."""


def dependence(entries: Mapping[str, Entry], instance: str | None) -> Dependence:
    """Find what each value depends on. An entry with a problem, such as a conflict, depends on all its definitions."""
    on_job, on_customer = {RUN_JOB, RUN_INSTANCE} if instance else {RUN_JOB}, {RUN_CUSTOMER}
    order, cycles = evaluation_order(entries)
    for key in order:
        variable, definitions, problem = entry = entries[key]
        layers = [definition.origin.layer for definition in (definitions if problem else definitions[-1:])]
        needs = inputs(entry.source)
        if variable.group == JOB or any(map(_JOB_LAYERS.__contains__, layers)) or not on_job.isdisjoint(needs):
            on_job.add(key)
        if variable.per_customer or any(map(CUSTOMER_LAYERS.__contains__, layers)) or not on_customer.isdisjoint(needs):
            on_customer.add(key)
    if cycles:
        index = DependencyIndex(links_of(entries))
        on_job, on_customer = index.with_dependents(on_job), index.with_dependents(on_customer)
    return Dependence(on_job, on_customer, [key for key in order if key in on_job and key in on_customer])


def is_set_by_customer(entry: Entry | None) -> bool:
    return entry is not None and entry.winner is not None and entry.winner.origin.layer is Layer.CUSTOMER


def _structure(definition: Definition) -> object:
    """Return all that decides whether a definition wins, what it reads and whether it is secret, but not its data."""
    source, origin, fallback = definition
    parts = source.parts if isinstance(source, Template) else ()
    names = [part.key for part in parts if isinstance(part, Name)] or inputs(source)
    kinds = [reference.kind for reference in references(source)]
    is_null = isinstance(source, Literal) and source.data is None
    return origin.environment, type(source), (*names,), (*kinds,), is_null, fallback and fallback.data in (None, "")


def _touched(plan: Plan) -> set[str]:
    sources = [*(entry.source for entry in plan.entries.values()), *(rule.check for rule in plan.rules)]
    return {*plan.entries, *(key for source in sources for key in inputs(source))}


def _used_by(job: Schema, keys: set[str]) -> set[str]:
    """Return those of the keys that the job declares or uses."""
    whole = {JOB, *(use.group for use in job.uses if use.names is None)}
    single = {f"{use.group}.{name}" for use in job.uses for name in use.names or ()}
    return {key for key in keys if key in single or key.partition(".")[0] in whole}
