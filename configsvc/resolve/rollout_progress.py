"""Pick one rollout's pauses, successes and runs from what a store knows of its environment."""

from configsvc.documents.rollouts import Rollout
from configsvc.model.rollout_progress import EnvironmentProgress, RolloutVersion, RunCounts, history_of
from configsvc.model.rollouts import RolloutProgress


def version_of(rollout: Rollout) -> RolloutVersion:
    """Identify the version of a rollout that has stages."""
    return RolloutVersion(rollout.name, rollout.digest, rollout.values_digest, rollout.schedule.stages[0].start)


def progress_of(found: EnvironmentProgress, rollout: Rollout) -> RolloutProgress:
    """Return a rollout's progress. It serves for any time, since later events do not change earlier stages."""
    if not (found.rollouts and rollout.schedule.stages):
        return RolloutProgress()
    if (history := history_of(found.rollouts, version := version_of(rollout))) is None:
        return RolloutProgress()
    if history.knows(version):
        return history.progress(version.values)
    return history.progress_after_edit(version.values, rollout.schedule, found.now)


def runs_of(found: EnvironmentProgress, rollout: Rollout) -> RunCounts:
    history = history_of(found.rollouts, version_of(rollout)) if rollout.schedule.stages else None
    return (history and history.runs) or RunCounts()
