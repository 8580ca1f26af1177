"""Work out from their schedules which rollouts one run can have at the same time.

A first stage begins exactly at its time. A pause or a lack of successes can delay any later stage for any length of
time, so from that stage's time until the rollout's end, its runs may or may not have the rollout.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import combinations, product
from typing import NamedTuple

from configsvc.documents.rollouts import Rollout
from configsvc.model import limits
from configsvc.model.problems import BadValue, first_of
from configsvc.resolve.plan import Selection

JobInstance = tuple[str | None, str | None]
NO_JOB: JobInstance = (None, None)

Combination = frozenset[str]
"""The names of the rollouts that a run has at one time."""

_NO_STAGE = limits.ROLLOUT_STAGES


class Runs(NamedTuple):
    """The runs of each of these jobs for each of these customers. None stands for a run that names none."""

    jobs: frozenset[JobInstance]
    customers: frozenset[str | None]

    def includes(self, selection: Selection) -> bool:
        return (selection.job, selection.instance) in self.jobs and selection.customer in self.customers


class _Period(NamedTuple):
    """The time in which some runs may have a rollout."""

    name: str
    start: datetime
    end: datetime | None
    is_certain: bool

    def covers(self, time: datetime) -> bool:
        return self.start <= time and (self.end is None or time < self.end)


def named_runs(rollouts: Iterable[Rollout]) -> Runs:
    """Return the jobs and customers that these rollouts name. A run without either stands for all the others."""
    jobs, customers = {NO_JOB}, set[str | None]([None])
    for rollout in rollouts:
        jobs |= {(rollout.place.job, None), (rollout.place.job, rollout.place.instance)}
        customers.add(rollout.place.customer)
        for stage in rollout.schedule.stages:
            jobs.update((job, None) for job in stage.jobs)
            customers.update(stage.customers)
    return Runs(frozenset(jobs), frozenset(customers))


def first_overlap(first: Rollout, second: Rollout) -> tuple[datetime, Selection] | None:
    """Return the earliest time at which one run can have both rollouts, and such a run."""
    found = []
    for runs, periods in _periods([first, second], named_runs([first, second])):
        start = max(period.start for period in periods)
        if len(periods) == 2 and all(period.covers(start) for period in periods):
            (job, instance), customer = min(runs.jobs, key=by_name), min(runs.customers, key=lambda c: c or "")
            found.append((start, Selection(first.place.environment, job, instance, customer)))
    return min(found, key=lambda each: (each[0], each[1].label or ""), default=None)


def combinations_of(
    rollouts: Sequence[Rollout], interactions: Collection[Combination], among: Runs
) -> list[tuple[Combination, list[Runs]]]:
    """Return each combination to check, smallest first, with the runs that can have it. Raises BadValue for too many.

    Each of the `interactions` names the rollouts that affect one value or rule. Only within one is every subset needed.
    """
    found: dict[Combination, dict[frozenset[JobInstance], set[str | None]]] = defaultdict(lambda: defaultdict(set))
    expanded: dict[tuple[Combination, Combination], set[Combination]] = {}
    several: set[Combination] = set()
    for runs, periods in _periods(rollouts, among):
        for certain, possible in _moments(periods):
            if (certain, possible) not in expanded:
                expanded[certain, possible] = set()
                for combination in _subsets(certain, {possible & each for each in interactions}):
                    expanded[certain, possible].add(combination)
                    several.update([combination] if len(combination) > 1 else ())
                    if len(several) > limits.ROLLOUT_COMBINATIONS:
                        raise _too_many(rollouts)
            for combination in expanded[certain, possible]:
                found[combination][runs.jobs] |= runs.customers
    return [(each, _merged(found[each])) for each in sorted(found, key=lambda each: (len(each), sorted(each)))]


def _periods(rollouts: Sequence[Rollout], among: Runs) -> Iterator[tuple[Runs, list[_Period]]]:
    """Split runs into those that the rollouts treat alike, and yield the periods of each part that has any."""
    by_job: dict[tuple[int | None, ...], set[JobInstance]] = defaultdict(set)
    by_customer: dict[tuple[int | None, ...], set[str | None]] = defaultdict(set)
    # A rollout for one job whose stages name another says that the first runs as a child of the second.
    roots: dict[str | None, set[str]] = defaultdict(set)
    for rollout in (rollout for rollout in rollouts if rollout.place.job):
        roots[rollout.place.job].update(job for stage in rollout.schedule.stages for job in stage.jobs)
    for job, instance in among.jobs:
        for root in {job, *roots[job]}:
            by_job[tuple(_stage_for_job(rollout, root, job, instance) for rollout in rollouts)].add((job, instance))
    for customer in among.customers:
        by_customer[tuple(_stage_for_customer(rollout, customer) for rollout in rollouts)].add(customer)
    for (of_job, jobs), (of_customer, customers) in product(by_job.items(), by_customer.items()):
        periods = [
            _Period(rollout.name, rollout.schedule.stages[stage].start, rollout.schedule.until, is_certain=not stage)
            for rollout, one, other in zip(rollouts, of_job, of_customer, strict=True)
            if one is not None and other is not None and (stage := min(one, other)) != _NO_STAGE
        ]
        if periods:
            yield Runs(frozenset(jobs), frozenset(customers)), periods


def _stage_for_job(rollout: Rollout, root: str | None, job: str | None, instance: str | None) -> int | None:
    """Return the first stage that includes a job's tree, or None if the values are overrides for something else."""
    if rollout.place.job in (None, job) and rollout.place.instance in (None, instance):
        return _first_stage(rollout, root, None)
    return None


def _stage_for_customer(rollout: Rollout, customer: str | None) -> int | None:
    return _first_stage(rollout, None, customer) if rollout.place.customer in (None, customer) else None


def _first_stage(rollout: Rollout, job: str | None, customer: str | None) -> int:
    return next((at for at, stage in enumerate(rollout.schedule.stages) if stage.includes(job, customer)), _NO_STAGE)


def _moments(periods: list[_Period]) -> Iterator[tuple[Combination, Combination]]:
    """Yield the rollouts that are certainly and those that are possibly in force, whenever either set changes."""
    for time in {time for period in periods for time in (period.start, period.end) if time}:
        current = [period for period in periods if period.covers(time)]
        certain = frozenset(period.name for period in current if period.is_certain)
        yield certain, frozenset(period.name for period in current) - certain


def _subsets(certain: Combination, choices: Iterable[Combination]) -> Iterator[Combination]:
    for names in choices:
        for size in range(0 if certain else 1, len(names) + 1):
            yield from map(certain.union, combinations(names, size))


def _merged(customers_by_jobs: dict[frozenset[JobInstance], set[str | None]]) -> list[Runs]:
    merged: dict[frozenset[str | None], frozenset[JobInstance]] = defaultdict(frozenset)
    for jobs, customers in customers_by_jobs.items():
        merged[frozenset(customers)] |= jobs
    found = (Runs(jobs, customers) for customers, jobs in merged.items())
    return sorted(found, key=lambda runs: (min(map(by_name, runs.jobs)), sorted(c or "" for c in runs.customers)))


def by_name(job: JobInstance) -> tuple[str, str]:
    """Return a key that sorts a run without a job or an instance first."""
    return job[0] or "", job[1] or ""


def _too_many(rollouts: Sequence[Rollout]) -> BadValue:
    message = (
        f"The rollouts {first_of([rollout.name for rollout in rollouts])} affect the same values or rules, and runs "
        f"can have them in more than the limit of {limits.ROLLOUT_COMBINATIONS} combinations."
    )
    return BadValue("limit", message, "Join some of them into one rollout, or finish some first.")
