"""Find what each rollout of an environment can affect, so that checking one costs only that much.

The index holds every definition that any context of the environment may use, so an answer may include too much, but
never too little.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from configsvc.documents.layout import Place
from configsvc.documents.rollouts import Rollout
from configsvc.documents.schemas import Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_reader import Settings
from configsvc.model.definitions import inputs
from configsvc.model.variables import JOB, RUN_CUSTOMER, RUN_INSTANCE, RUN_JOB, group_of
from configsvc.resolve.dependencies import DependencyIndex, links_of, neighbours
from configsvc.resolve.rollout_combinations import Combination


class Reach(NamedTuple):
    """What has to be looked at to check some rollouts. All other jobs and customers are alike for that."""

    affected: set[str]
    """The variables and rules that the rollouts can change or break, by `index_name`."""
    groups: set[str]
    jobs: Collection[str]
    customers: Collection[str]
    has_distinct: bool


def index_name(key: str, job: str | None) -> str:
    """Return a variable's name in the index, which tells the own variables of different jobs apart."""
    return f"{key}/{job}" if group_of(key) == JOB else key


class RolloutDependencies:
    def __init__(self, snapshot: Snapshot, environment: str, rollouts: Sequence[Rollout]) -> None:
        self._snapshot = snapshot
        self._rollouts = rollouts
        self._lineage = snapshot.lineage(environment)[0]
        self._customers = set(snapshot.customers(environment))
        self._index = DependencyIndex()
        self._rules: dict[str, Schema] = {}
        self._distinct: set[str] = set()
        self._jobs_setting: dict[str, set[str]] = defaultdict(set)
        self._customers_setting: dict[str, set[str]] = defaultdict(set)
        self._groups = set(snapshot.group_names)
        self._load()
        self._affected = {
            rollout.name: self._index.affected_by(_names(rollout.settings, rollout.place.job)) for rollout in rollouts
        }

    def clusters(self) -> Iterator[tuple[list[Rollout], set[Combination]]]:
        """Yield each independent set of rollouts, with its subsets that affect one value or rule."""
        by_name: dict[str, list[str]] = defaultdict(list)
        for rollout, names in self._affected.items():
            for name in names:
                by_name[name].append(rollout)
        interactions, done = set(map(frozenset, by_name.values())), set[str]()
        linked = DependencyIndex(link for each in interactions for one in each for link in _both_ways(min(each), one))
        for rollout in (rollout.name for rollout in self._rollouts if rollout.name not in done):
            done |= (cluster := linked.with_dependents([rollout]))
            yield [each for each in self._rollouts if each.name in cluster], {i for i in interactions if i <= cluster}

    def reach(self, rollouts: Iterable[str]) -> Reach:
        affected = neighbours(self._affected, rollouts)
        read = self._index.with_inputs(affected)
        # A new input brings its rules into a plan, and those read more.
        groups, checks = set(map(group_of, read)), self._index.direct_dependents(read)
        rules = [name for name, s in self._rules.items() if name in checks or (not s.is_job and s.name in groups)]
        read |= self._index.with_inputs(rules)
        jobs: Collection[str] = neighbours(self._jobs_setting, read)
        if RUN_JOB in read or RUN_INSTANCE in read:
            jobs = {*jobs, *self._snapshot.job_names}
        customers = neighbours(self._customers_setting, read) | (self._customers if RUN_CUSTOMER in read else set())
        groups = {group_of(name) for name in read if group_of(name) in self._snapshot.group_names}
        return Reach(affected, groups, jobs, customers, not self._distinct.isdisjoint(read))

    def line_affecting(self, rollout: Rollout, key: str, job: str | None) -> int | None:
        """Return the line of the rollout's first value that affects a variable, if any does."""
        name = index_name(key, job)
        for own, definition in rollout.settings.definitions.items() if name in self._affected[rollout.name] else ():
            if name in self._index.affected_by([index_name(own, rollout.place.job)]):
                return definition.origin.line
        return None

    def _load(self) -> None:
        snapshot = self._snapshot
        for job in snapshot.jobs():
            self._add_schema(job)
        for place in (place for name in self._lineage for place in snapshot.places(name) if not place.group):
            self._add_values(snapshot.settings(place), place)
        for rollout in self._rollouts:
            self._add_values(rollout.settings, rollout.place)
        # If the Snapshot is a subset, its overrides may lead to groups that it does not list.
        loaded: set[str] = set()
        while pending := self._groups - loaded:
            loaded |= pending
            for group in filter(None, map(snapshot.group, pending)):
                self._add_schema(group)
                for place in (Place(name, group.name) for name in self._lineage):
                    self._add_values(snapshot.settings(place), place)

    def _add_schema(self, schema: Schema) -> None:
        job = schema.name if schema.is_job else None
        self._add_values(self._snapshot.defaults(schema), Place("", job=job))
        for variable in schema.variables.values():
            name = index_name(variable.key, job)
            self._index.add([(RUN_CUSTOMER, name)] if variable.per_customer else ())
            self._distinct.update([name] if variable.distinct else ())
        for number, rule in enumerate(self._snapshot.rules(schema)[0]):
            name = f"{schema.group}.{number}/rule of {schema.file}"
            self._rules[name] = schema
            self._add_links((key, name) for key in (index_name(key, job) for key in inputs(rule.check)))
            if job:
                self._jobs_setting[name].add(job)
            else:
                self._index.add_rule(rule, schema)

    def _add_values(self, settings: Settings, place: Place) -> None:
        job = place.job
        self._add_links((index_name(one, job), index_name(other, job)) for one, other in links_of(settings.definitions))
        self._groups.update(map(group_of, settings.definitions))
        for setting, owner in ((self._jobs_setting, job), (self._customers_setting, place.customer)):
            for name in _names(settings, job):
                setting[name].update(filter(None, [owner]))

    def _add_links(self, links: Iterable[tuple[str, str]]) -> None:
        found = list(links)
        self._index.add(found)
        self._groups.update(group_of(needed) for needed, _ in found)


def _names(settings: Settings, job: str | None) -> list[str]:
    return [index_name(key, job) for key in settings.definitions]


def _both_ways(one: str, other: str) -> list[tuple[str, str]]:
    return [(one, other), (other, one)]
