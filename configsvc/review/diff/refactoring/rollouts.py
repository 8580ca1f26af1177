"""Decide whether a rollout differs only by a refactoring's new names."""

from configsvc.model.diff import ADDED, AFFECTED, CHANGED, REMOVED, Change, RolloutChange
from configsvc.model.renames import Declared
from configsvc.review.diff.refactoring.moves import Moves


def is_only_renamed(rollout: RolloutChange, moves: Moves) -> bool:
    """Return whether the same runs get the same values from a rollout at the same times. In doubt, they do not."""
    changes = [change for change in rollout.changes if not change.same_value]
    if rollout.kind not in (AFFECTED, CHANGED) or any(change.kind == CHANGED for change in changes):
        return False
    gone = {(*_renamed(change, moves), repr(change.old)) for change in changes if change.kind == REMOVED}
    added = {(c.job, c.instance, c.customer, c.variable, repr(c.new)) for c in changes if c.kind == ADDED}
    return gone == added and (rollout.kind == AFFECTED or _form(rollout, moves, False) == _form(rollout, moves, True))


def _renamed(change: Change, moves: Moves) -> tuple[str | None, ...]:
    job, customer = change.job or "", change.customer or ""
    key = moves.renames.variable(Declared.of(change.variable, change.job)).key
    return (
        moves.renames.jobs.get(job, change.job),
        change.instance,
        moves.renames.customers.get(customer, change.customer),
        key,
    )


def _form(change: RolloutChange, moves: Moves, is_new: bool) -> object:
    """Return what one side's document says, under the new names."""
    rollout = (moves.new if is_new else moves.old).rollouts(change.environment)[change.name]
    jobs, customers = ({}, {}) if is_new else (moves.renames.jobs, moves.renames.customers)
    _, _, job, instance, customer = rollout.place
    stages = [
        (start, {jobs.get(name, name) for name in own}, {customers.get(name, name) for name in theirs}, successes)
        for start, own, theirs, successes in rollout.schedule.stages
    ]
    values = {
        key if is_new else moves.renames.variable(Declared.of(key, job)).key: moves.form(is_new, job, definition)
        for key, definition in rollout.settings.definitions.items()
    }
    owner = jobs.get(job or "", job), instance, customers.get(customer or "", customer)
    return rollout.description, owner, stages, rollout.schedule.until, values
