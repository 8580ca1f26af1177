"""The contexts of an environment that differ from each other, each cut down to what differs.

Walking every job for every customer would be hundreds of thousands of contexts. Instead: the groups once; then,
for each job, instance and customer, only what its overrides reach; and a job with a customer only where the two
touch the same variables. Every other value of every other context equals one of these.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from configsvc.documents.schemas import Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import inputs
from configsvc.model.variables import JOB, applies
from configsvc.resolve.layers import Layers
from configsvc.resolve.plan import Plan, Selection
from configsvc.resolve.select import plan_for, selected


class _Reach(NamedTuple):
    changes: set[str]
    """The keys that a selection gives a value of its own."""
    touches: set[str]
    """Those, what they affect, and all that is read to compute and check these."""


class Variations:
    def __init__(self, snapshot: Snapshot, environment: str, job: str | None = None) -> None:
        """With `job`, other jobs are left out."""
        self._snapshot = snapshot
        self._job = job
        self._environment = environment
        selection = Selection(environment)
        keys = [variable.key for _, variable in selected(snapshot, selection)]
        self.base = plan_for(snapshot, selection, keys, snapshot.groups())
        """Every group, for no job and no customer."""
        self._per_customer = {key for key, entry in self.base.entries.items() if entry.variable.per_customer}
        self._dependents: dict[str, list[str]] = defaultdict(list)
        for key, entry in self.base.entries.items():
            for needed in inputs(entry.source):
                self._dependents[needed].append(key)
        self._rule_mates: dict[str, list[str]] = defaultdict(list)
        self._with_loose_rules: dict[str, Schema] = {}
        self._loosely_ruled: dict[str, set[str]] = defaultdict(set)
        """By key, the groups with a rule over it that mentions none of their own variables."""
        for rule in self.base.rules:
            mates = rule.subjects
            if not mates and (group := snapshot.group(rule.group)):
                self._with_loose_rules[group.name] = group
            for key in inputs(rule.check):
                self._rule_mates[key] += mates
                if not mates:
                    self._loosely_ruled[key].add(rule.group)

    def __iter__(self) -> Iterator[Plan]:
        yield self.base
        changers: dict[str, set[str]] = defaultdict(set)
        touchers: dict[str, set[str]] = defaultdict(set)
        with_file: dict[str, set[str]] = defaultdict(set)
        customers = self._snapshot.customers(self._environment)
        for customer in customers:
            plan, reach = self._vary(Selection(self._environment, customer=customer))
            yield plan
            for index, keys in (
                (changers, reach.changes),
                (touchers, reach.touches),
                (with_file, self._snapshot.customer_jobs(self._environment, customer)),
            ):
                for key in keys:
                    index[key].add(customer)
        for job in self.jobs():
            needs_all = any(variable.per_customer for variable in job.variables.values())
            for instance in [None, *self._snapshot.instances(self._environment, job.name)]:
                selection = Selection(self._environment, job.name, instance)
                plan, reach = self._vary(selection)
                yield plan
                meeting = _union(changers, reach.touches) | _union(touchers, reach.changes) | with_file[job.name]
                for customer in customers if needs_all else sorted(meeting):
                    yield self.plan(selection._replace(customer=customer))

    def jobs(self) -> list[Schema]:
        jobs = self._snapshot.jobs() if self._job is None else [self._snapshot.job(self._job)]
        return [job for job in jobs if job and applies(job.environments, self._environment)]

    def plan(self, selection: Selection) -> Plan:
        """The part of one selection's plan that may differ from the base."""
        return self._vary(selection)[0]

    def _vary(self, selection: Selection) -> tuple[Plan, _Reach]:
        job = self._snapshot.job(selection.job or "")
        layers = Layers(self._snapshot, selection)
        changes = {key for settings in layers.overrides for key in settings.definitions}
        is_plain = job and not (changes or job.variables or job.rules or selection.customer or self._with_loose_rules)
        changes |= {f"run.{field}" for field in ("job", "instance", "customer") if getattr(selection, field)}
        # Most jobs only use groups.
        if job and is_plain and not any(key in self._dependents or key in self._rule_mates for key in changes):
            return Plan(selection, {}, (), problems=(*layers.problems, *job.problems)), _Reach(changes, changes)
        if selection.customer:
            changes |= self._per_customer
        if job:
            changes |= {variable.key for variable in job.variables.values()}
        affected = self.affected(changes)
        mates = [mate for key in affected for mate in self._rule_mates.get(key, ())]
        for name in _union(self._loosely_ruled, affected) & self._with_loose_rules.keys():
            mates += [variable.key for variable in self._with_loose_rules[name].variables.values()]
        affected |= self.affected(mates)
        schemas = list(self._with_loose_rules.values())
        if job:
            affected = self._within(job, affected)
            schemas = [job, *(group for group in schemas if any(use.group == group.name for use in job.uses))]
        plan = plan_for(self._snapshot, selection, sorted(affected), schemas)
        sources = [*(entry.source for entry in plan.entries.values()), *(rule.check for rule in plan.rules)]
        return plan, _Reach(changes, {*changes, *plan.entries, *(key for s in sources for key in inputs(s))})

    def affected(self, keys: Iterable[str]) -> set[str]:
        """These keys, and all that the groups compute from them."""
        found: set[str] = set()
        waiting = list(keys)
        while waiting:
            if (key := waiting.pop()) not in found:
                found.add(key)
                waiting += self._dependents.get(key, ())
        return found

    def _within(self, job: Schema, affected: set[str]) -> set[str]:
        """The job's own variables, and those that it uses which are affected or are computed from an affected one."""
        whole = {JOB, *(use.group for use in job.uses if use.names is None)}
        single = {f"{use.group}.{name}" for use in job.uses for name in use.names or ()}
        return {key for key in affected if key in single or key.partition(".")[0] in whole}


def _union(index: dict[str, set[str]], keys: Iterable[str]) -> set[str]:
    return {customer for key in keys for customer in index.get(key, ())}
