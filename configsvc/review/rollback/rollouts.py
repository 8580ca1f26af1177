"""Decide which rollouts a partial rollback removes or restores. It never splits one, since nobody reviewed a part."""

from collections.abc import Iterator
from datetime import datetime

from configsvc.documents.rollouts import Rollout, WithRollouts
from configsvc.documents.snapshot import Snapshot
from configsvc.model.definitions import inputs
from configsvc.model.problems import Problem, Refusal
from configsvc.model.rollouts import RolloutStage
from configsvc.model.variables import JOB, group_of
from configsvc.resolve.layers import override_places
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import plan_for, selected_variables
from configsvc.review.diff.rollouts import rollouts_of
from configsvc.review.rollback.scope import RollbackScope, exists


def is_for_later_additions(rollout: Rollout, then: Snapshot, restored: Snapshot) -> bool:
    """Return whether a rollout is only about jobs or groups that `then` lacks, and all that it names is still there."""
    place, groups = rollout.place, {JOB, *then.group_names}
    named = {name for stage in rollout.schedule.stages for name in stage.customers}
    if not exists(restored, place) or not named.issubset(restored.customers(place.environment)):
        return False
    is_for_new_job = bool(place.job) and place.job not in then.job_names
    return is_for_new_job or groups.isdisjoint(map(group_of, rollout.settings.definitions))


def rollout_changes(
    now: Snapshot, then: Snapshot, environments: list[str], scope: RollbackScope, time: datetime
) -> dict[str, bytes | None]:
    """Restore the rollouts of a group, job or customer. Raise Refusal if one that differs also concerns others."""
    changes: dict[str, bytes | None] = {}
    for environment in environments:
        current, wanted = rollouts_of(now, environment), rollouts_of(then, environment)
        for name in sorted({*current, *wanted}):
            new, old = current.get(name), wanted.get(name)
            if _effect(now, new, scope, time) == _effect(then, old, scope, time):
                continue
            if _is_for_other_contexts(now, then, new, old, scope):
                continue
            for rollout in filter(None, (new, old)):
                if others := _beyond(rollout, scope):
                    raise Refusal(_in_the_way(rollout, others, "changed" if new and old else "added" if new else None))
            changes |= {new.file: None} if new else {}
            changes |= {old.file: then.contents[old.file]} if old else {}
    return changes


def may_reach(rollout: Rollout, scope: RollbackScope, time: datetime) -> bool:
    """Return whether a run of the scope's job and customer can have a rollout, now or later."""
    place = rollout.place
    names = (scope.job, place.job), (scope.customer, place.customer)
    if rollout.schedule.has_ended(time) or any(own and other and own != other for own, other in names):
        return False
    return any(_may_include(stage, scope) for stage in rollout.schedule.stages)


def _may_include(stage: RolloutStage, scope: RollbackScope) -> bool:
    is_by_other_name = (stage.jobs and not scope.job) or (stage.customers and not scope.customer)
    return bool(is_by_other_name) or stage.includes(scope.job, scope.customer)


def _effect(side: Snapshot, rollout: Rollout | None, scope: RollbackScope, time: datetime) -> object:
    """Return what a rollout gives to the scope and when, in a form to compare, or None if it gives nothing."""
    if rollout is None or not may_reach(rollout, scope, time):
        return None
    definitions = rollout.settings.definitions
    keys = {key for key in definitions if scope.group in (None, group_of(key))}
    if keys and scope.job and not rollout.place.job:
        keys.intersection_update(_needed_by_job(side, rollout, scope.job, scope.customer))
    values = [(key, definitions[key].meaning) for key in sorted(keys)]
    return (rollout.place, rollout.schedule, values) if values else None


def _needed_by_job(side: Snapshot, rollout: Rollout, job: str, customer: str | None) -> Iterator[str]:
    """Yield the variables that a job needs with a rollout, in any of its instances and for any of these customers."""
    environment, view = rollout.place.environment, WithRollouts(side, [rollout])
    if job not in side.job_names:
        return
    keys = [variable.key for _, variable in selected_variables(side, Selection(environment, job))]
    instances = [None, *side.instances(environment, job)]
    selections = [Selection(environment, job, instance, customer) for instance in instances]
    selections += [] if customer else [Selection(environment, job, None, name) for name in side.customers(environment)]
    for selection in selections:
        if selection.customer == customer or _reads_others(view, selection):
            yield from plan_for(view, selection, keys).entries


def _reads_others(view: Snapshot, selection: Selection) -> bool:
    """Return whether a customer's overrides are computed from any variable."""
    places = (place for name in view.lineage(selection.environment)[0] for place in override_places(selection, name))
    own = (each for place in places if place.customer for each in view.settings(place).definitions.values())
    return any(inputs(definition.source) for definition in own)


def _is_for_other_contexts(
    now: Snapshot, then: Snapshot, new: Rollout | None, old: Rollout | None, scope: RollbackScope
) -> bool:
    """Return whether a rollout overrides only for a job, customer or instance that this rollback leaves alone."""
    for place in (rollout.place for rollout in (new, old) if rollout):
        if scope.job and not (scope.group or scope.customer):
            place = place._replace(job=None, instance=None)  # The rollback itself adds and removes these.
        elif scope.customer and not (scope.group or scope.job):
            place = place._replace(customer=None)
        if exists(now, place) and exists(then, place):
            return False
    return True


def _beyond(rollout: Rollout, scope: RollbackScope) -> str | None:
    """Name what a rollout changes outside the scope, if anything."""
    place, stages = rollout.place, rollout.schedule.stages
    if scope.group and any(group_of(key) != scope.group for key in rollout.settings.definitions):
        return "groups"
    if scope.job not in (None, place.job) and any(s.customers or {*s.jobs} != {scope.job} for s in stages):
        return "jobs"
    if scope.customer not in (None, place.customer) and any(
        s.jobs or {*s.customers} != {scope.customer} for s in stages
    ):
        return "customers"
    return None


def _in_the_way(rollout: Rollout, others: str, kind: str | None) -> Problem:
    environment = rollout.place.environment
    message = f"The rollout {rollout.name} was {kind or 'removed'} since that revision, and is also for other {others}."
    hint = f"Roll back without --{others.removesuffix('s')}"
    hint += (
        f", or first run `ctx rollout cancel {rollout.name} --env {environment}` and push." if kind == "added" else "."
    )
    return Problem("shared-rollout", message, hint, rollout.file, environment=environment)
