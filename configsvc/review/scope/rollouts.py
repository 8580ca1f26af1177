"""Show a project's rollouts to the dependency search, as the files of values that `ctx set` would write."""

from collections.abc import Collection, Iterable, Iterator

from configsvc.documents.rollouts import Rollout
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import inputs
from configsvc.model.variables import JOB, RUN_KEYS, group_of
from configsvc.resolve.dependencies import Link, links_of


def all_rollouts(sides: Iterable[Snapshot]) -> list[Rollout]:
    return [each for side in sides for name in side.environment_names.values() for each in side.rollouts(name).values()]


def group_or_run_field(key: str) -> str:
    return key if key in RUN_KEYS else group_of(key)


def groups_set_by(rollout: Rollout) -> set[str]:
    return set(map(group_of, rollout.settings.definitions)) - {JOB}


def names_in(rollout: Rollout) -> set[str]:
    """Return the groups that a rollout sets or reads, and the fields of `run` that it reads."""
    read = (key for definition in rollout.settings.definitions.values() for key in inputs(definition.source))
    return groups_set_by(rollout).union(map(group_or_run_field, read)) - {JOB}


def rollout_links(rollouts: Iterable[Rollout], jobs: Collection[str]) -> Iterator[Link]:
    """Yield the links between groups that rollouts make, except those that are overrides for other jobs."""
    for rollout in (each for each in rollouts if each.place.job is None or each.place.job in jobs):
        yield from ((group_or_run_field(one), group_of(key)) for one, key in links_of(rollout.settings.definitions))


def customers_named(rollouts: Iterable[Rollout], groups: Collection[str], jobs: Collection[str]) -> set[str]:
    """Return the customers that are named by the rollouts for these jobs, or by others that set any of these groups."""
    found: set[str] = set()
    for rollout in rollouts:
        if rollout.place.job in jobs if rollout.place.job else not groups_set_by(rollout).isdisjoint(groups):
            found.update(filter(None, [rollout.place.customer]), *(s.customers for s in rollout.schedule.stages))
    return found


def names_any_job(rollout: Rollout, jobs: Collection[str]) -> bool:
    return rollout.place.job in jobs or any(job in jobs for stage in rollout.schedule.stages for job in stage.jobs)
