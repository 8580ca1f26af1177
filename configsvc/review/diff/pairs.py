"""Choose the pairs of a job and a customer that a comparison looks at.

If the pairs are few, it looks at all. Otherwise it leaves out those where each value that depends on both the job
and the customer is defined alike on both sides. If many still remain, it lists examples: for each job, one customer for
whom each such value differs, and for each changed customer, one job. The affected jobs are exact in every case.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from configsvc.model.definitions import inputs
from configsvc.resolve.dependencies import DependencyIndex, links_of
from configsvc.resolve.plan import Entry, computed_from
from configsvc.resolve.variations import Cohort, dependence, is_set_by_customer
from configsvc.review.diff.previews import INVALID
from configsvc.review.diff.sides import Side, Who

MAX_LISTED_PAIRS = 2_000
"""For each environment."""


class _Candidates(NamedTuple):
    """The members of a cohort for whom a value that depends on both job and customer may differ."""

    job: Who
    customers: Cohort
    keys: set[str]
    """The keys of the values that may differ."""
    changed: frozenset[str]
    """The customers that exist on only one side, or whose own inputs differ."""
    reads: frozenset[str]
    """The keys of the customers' own inputs."""


def contexts(old: Side, new: Side, all_pairs: bool = False) -> dict[Who, int]:
    """Return the contexts to compare, each with the number of further customers that it is an example for."""
    pairs = _chosen_pairs(old, new) if has_many_pairs(old, new) and not all_pairs else _every_pair(old, new)
    for who in pairs:
        for side in (side for side in (old, new) if side.has(who)):
            side.view(who)  # It records the keys of the pair's rules, and refuses a file that cannot be read.
    return dict.fromkeys([Who(), *old.plans, *new.plans], 0) | pairs


def has_many_pairs(old: Side, new: Side) -> bool:
    return max(old.pair_count, new.pair_count) > MAX_LISTED_PAIRS


def _every_pair(old: Side, new: Side) -> dict[Who, int]:
    return {
        job._replace(customer=customer): 0
        for side in (old, new)
        for job, cohorts in side.cohorts.items()
        for customer in sorted(name for cohort in cohorts for name in cohort)
    }


def _chosen_pairs(old: Side, new: Side) -> dict[Who, int]:
    found = list(_Search(old, new))
    if sum(len(each.customers) for each in found) <= MAX_LISTED_PAIRS:
        return {each.job._replace(customer=customer): 0 for each in found for customer in each.customers}
    pairs: dict[Who, int] = {}
    shown: dict[frozenset[str], set[str]] = defaultdict(set)
    for each in found:
        examples = _examples(old, new, each)
        names = dict.fromkeys([*examples, *sorted(each.changed - shown[each.reads])], 0)
        names[examples[-1]] = len(each.customers) - len(names)
        shown[each.reads] |= each.changed
        pairs |= {each.job._replace(customer=name): more for name, more in names.items()}
    return pairs


def _examples(old: Side, new: Side, candidates: _Candidates) -> Cohort:
    """Return as many customers as it takes to see each value differ, and at least one."""
    keys = candidates.keys
    for count, customer in enumerate(candidates.customers, 1):
        who = candidates.job._replace(customer=customer)
        keys = {key for key in keys if _state(old, who, key) == _state(new, who, key)}
        if not keys:
            return candidates.customers[:count]
    return candidates.customers


class _Search:
    def __init__(self, old: Side, new: Side) -> None:
        self._sides = old, new
        self._common_cohorts = cache(self._intersect)
        self._changed_members = cache(self._find_changed_members)

    def __iter__(self) -> Iterator[_Candidates]:
        old, new = self._sides
        for job in old.cohorts | new.cohorts:
            for cohort in self._common_cohorts(*(tuple(side.cohorts.get(job, ())) for side in self._sides)):
                if (found := self._candidates(job, cohort)).customers:
                    yield found

    def _candidates(self, job: Who, cohort: Cohort) -> _Candidates:
        if len(cohort) == 1:
            return _Candidates(job, cohort, set(), frozenset(), frozenset())
        first = job._replace(customer=cohort[0])
        before, after = plans = [side.pair_entries(first) for side in self._sides]
        was, now = (dependence(entries, job.instance) for entries in plans)
        on_both = (was.on_job | now.on_job) & (was.on_customer | now.on_customer)
        read = {key for entries in plans for key in computed_from(entries, on_both)}
        present = [entries for side, entries in zip(self._sides, plans, strict=True) if side.has(first)]
        own = frozenset(key for key in read if all(is_set_by_customer(entries.get(key)) for entries in present))
        changed = self._changed_members(cohort, own)
        if not all(job.job in side.jobs for side in self._sides):
            return _Candidates(job, cohort, set(), changed, own)
        shared = {key for key in read - own if _facts(before.get(key)) != _facts(after.get(key))}
        differing = shared | {key for key in own if self._changed_members(cohort, frozenset([key]))}
        index = DependencyIndex([*links_of(before), *links_of(after)] if differing else ())
        keys = on_both & index.with_dependents(differing)
        # The job's own fingerprint covers every customer if it has a placeholder for all that they contribute.
        contributed = (entries[key] for entries in plans for key in read if is_set_by_customer(entries.get(key)))
        if not changed and all(entry.variable.key in own and _is_placeholder(entry) for entry in contributed):
            keys = {key for key in keys if not self._is_equal(job, key)}
        is_for_all = len(present) < len(plans) or (shared and keys)
        return _Candidates(job, cohort if is_for_all else tuple(sorted(changed)), keys, changed, own)

    def _is_equal(self, job: Who, key: str) -> bool:
        before, after = (_state(side, job, key) for side in self._sides)
        return before is not None and before == after and before[0] != INVALID

    def _intersect(self, *sides: tuple[Cohort, ...]) -> list[Cohort]:
        """Group the customers that are in the same cohort as each other on both sides."""
        positions = [{name: at for at, cohort in enumerate(cohorts) for name in cohort} for cohorts in sides]
        found: dict[object, list[str]] = defaultdict(list)
        for name in sorted(positions[0] | positions[1]):
            exists = (name in side.customers for side in self._sides)
            found[*exists, *(each.get(name) for each in positions)].append(name)
        return list(map(tuple, found.values()))

    def _find_changed_members(self, cohort: Cohort, keys: frozenset[str]) -> frozenset[str]:
        if not all(cohort[0] in side.customers for side in self._sides):
            return frozenset(cohort)

        def facts(side: Side, customer: str) -> list[object]:
            entries = side.plans[Who(customer=customer)].entries
            return [_facts(entries.get(key)) for key in keys]

        old, new = self._sides
        return frozenset(name for name in cohort if keys and facts(old, name) != facts(new, name))


def _state(side: Side, who: Who, key: str) -> tuple[str, str, bool] | None:
    found = side.as_exported(who, key)
    return found and (found.fingerprint, found.with_parameters, found.entry.variable.export)


def _facts(entry: Entry | None) -> object:
    """Return what decides an entry's value. Python calls 1 and true equal, so data is compared by its repr."""
    if entry is None:
        return None
    variable, winner = entry.variable, entry.winner
    reading = variable.type, variable.items, variable.format, variable.thousands
    flags = variable.required, variable.parameter, variable.state, variable.export, variable.secret
    written = winner and (type(winner), repr(winner.source), repr(winner.fallback))
    return reading, flags, written, entry.problem and entry.problem.code


def _is_placeholder(entry: Entry) -> bool:
    return entry.variable.per_customer and not inputs(entry.source)
