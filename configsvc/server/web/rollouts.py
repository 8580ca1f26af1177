"""An environment's rollouts at the store's present time, for the group, job and value pages."""

from typing import NamedTuple

from configsvc.documents.rollouts import Rollout, WithRollouts
from configsvc.documents.snapshot import Snapshot
from configsvc.model.rollouts import StagesBegun
from configsvc.resolve.plan import Selection
from configsvc.resolve.rollout_progress import progress_of
from configsvc.resolve.rollouts import rollouts_for
from configsvc.store.local.project import Project


class RolloutStatus(NamedTuple):
    rollout: Rollout
    stages_begun: int
    is_paused: bool


class CurrentRollouts:
    """The rollouts that have not ended."""

    def __init__(self, project: Project, snapshot: Snapshot, environment: str) -> None:
        self._snapshot = snapshot
        self._rollouts = snapshot.rollouts(environment)
        self._statuses: list[RolloutStatus] = []
        if not self._rollouts:
            return
        known = project.rollouts.progress(environment)
        for rollout in self._rollouts.values():
            if not rollout.schedule.has_ended(known.now):
                progress = progress_of(known, rollout)
                is_paused = any(pause.end is None for pause in progress.pauses)
                self._statuses.append(
                    RolloutStatus(rollout, rollout.schedule.stages_begun(known.now, progress), is_paused)
                )

    def applied(self, selection: Selection) -> Snapshot:
        """Return the revision as a run of this selection would get it now."""
        begun = StagesBegun(tuple((each.rollout.name, each.stages_begun) for each in self._statuses))
        own = rollouts_for(self._rollouts, begun, selection)
        return WithRollouts(self._snapshot, own) if own else self._snapshot

    def setting(self, key: str, job: str | None = None) -> list[RolloutStatus]:
        """Return those that set a variable, for any run. With `job`, those that are for another job are left out."""
        return [
            each
            for each in self._statuses
            if key in each.rollout.settings.definitions and (job is None or each.rollout.place.job in (None, job))
        ]
