"""Find how far an environment's rollouts have come, by the store's clock and progress where there is a store."""

from datetime import UTC, datetime
from typing import NamedTuple

from configsvc.commands.shared.stores import Stores, may_use_embedded
from configsvc.commands.shared.times import time_of
from configsvc.documents.rollouts import Rollout
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Problem, Refusal
from configsvc.model.rollout_progress import EnvironmentProgress
from configsvc.model.rollouts import RolloutProgress, StagesBegun
from configsvc.resolve.rollout_progress import progress_of
from configsvc.resolve.rollouts import stages_begun


class Timeline(NamedTuple):
    """An environment's rollouts at one time."""

    rollouts: list[Rollout]
    known: EnvironmentProgress
    time: datetime

    def progress(self, rollout: Rollout) -> RolloutProgress:
        return progress_of(self.known, rollout)

    @property
    def stages(self) -> StagesBegun:
        return stages_begun(self.rollouts, self.time, self.progress)


def timeline(
    stores: Stores,
    snapshot: Snapshot,
    environment: str,
    is_draft: bool,
    when: datetime | None = None,
    at: str | None = None,
) -> Timeline:
    """Return the rollouts at `when`, or else at the time in the past that `at` names, or else at present.

    Files need the store only for a rollout that it could have held back. For the others, they do without if they must.
    """
    rollouts, known = list(snapshot.rollouts(environment).values()), EnvironmentProgress(datetime.now(UTC))
    waiting = [rollout.name for rollout in rollouts if _may_wait(rollout, when or known.now)]
    if stores.is_named or not is_draft or (waiting and _has_embedded(stores)):
        try:
            stores.refuse_missing_store()
            known = stores.store.rollouts.progress(snapshot.environment(environment).name)
        except Refusal as refusal:
            if not is_draft:
                raise
            if waiting:
                message = f"Only the store knows whether the rollout {waiting[0]} has gone past its first stage."
                raise Refusal(*refusal.problems, Problem("stage-unknown", message, status=refusal.status)) from None
    return Timeline(rollouts, known, when or time_of(at, known.now))


def stages_of(
    stores: Stores,
    snapshot: Snapshot,
    environment: str,
    revision: int | None,
    when: datetime | None = None,
    at: str | None = None,
) -> tuple[StagesBegun, datetime]:
    """Return the stages that have begun in a revision or, with None, in the files, and the time that decided."""
    found = timeline(stores, snapshot, environment, revision is None, when, at)
    return found.stages, found.time


def _may_wait(rollout: Rollout, time: datetime) -> bool:
    return not rollout.schedule.has_ended(time) and any(stage.start <= time for stage in rollout.schedule.stages[1:])


def _has_embedded(stores: Stores) -> bool:
    return not stores.is_absent and may_use_embedded(stores.files().root)
