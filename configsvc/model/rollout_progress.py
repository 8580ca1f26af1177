"""What a store knows of rollouts: their versions, pauses, successes and runs. None of these records holds a value."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from configsvc.model.rollouts import Pause, RolloutProgress, Schedule

DRAFT, PUBLISHED, REMOVED = "draft", "published", "removed"

PAUSE_ACTION, RESUME_ACTION = "rollout-pause", "rollout-resume"


class RolloutVersion(NamedTuple):
    """Identifies one version of a rollout's document."""

    name: str
    digest: str
    """The hash of the document."""
    values: str
    """The hash of the values that it sets."""
    start: datetime
    """The time of its first stage."""


class Successes(NamedTuple):
    values: str
    """The hash of the values that the runs had."""
    stages: int
    """The number of stages that had begun when they started."""
    times: Sequence[datetime]


class RunCounts(NamedTuple):
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    """This includes the runs that were refused or are lost."""


class RolloutHistory(NamedTuple):
    """One rollout through all its edits. A later, unrelated rollout of the same name has a history of its own."""

    id: str
    name: str
    state: str
    """`published`, `removed`, or `draft` if the store knows it only from runs that read files."""
    versions: Sequence[RolloutVersion]
    """The current one is last."""
    pauses: Sequence[Pause] = ()
    successes: Sequence[Successes] = ()
    runs: RunCounts | None = None
    """The kept runs that got its values, within the caller's scope. None unless they were asked for."""

    @property
    def open_pause(self) -> Pause | None:
        return next((pause for pause in self.pauses if pause.end is None), None)

    def progress(self, values: str) -> RolloutProgress:
        return RolloutProgress(self.pauses, {one.stages: one.times for one in self.successes if one.values == values})

    def knows(self, version: RolloutVersion) -> bool:
        return any(known.digest == version.digest for known in self.versions)

    def progress_after_edit(self, values: str, schedule: Schedule, now: datetime) -> RolloutProgress:
        """Return the progress of a new version. Other values' successes only keep the stages that have begun."""
        before = self.progress(self.versions[-1].values)
        begun = schedule.stages_begun(now, before)
        kept = {stages: times for stages, times in before.successes.items() if stages < begun}
        return RolloutProgress(self.pauses, {**self.progress(values).successes, **kept})


class EnvironmentProgress(NamedTuple):
    now: datetime
    """The time by the store's clock."""
    rollouts: Sequence[RolloutHistory] = ()
    """Among those of one name, the latest is last."""


def history_of(histories: Sequence[RolloutHistory], version: RolloutVersion) -> RolloutHistory | None:
    """Find the history of a version among those of its environment.

    A version that the store has not seen is an edit of the published rollout of its name. Without one, it is an edit
    of a draft that has the same values, or that did not begin and pause before it.
    """
    named = [history for history in histories if history.name == version.name]
    if known := next((history for history in named if history.knows(version)), None):
        return known
    if published := next((history for history in named if history.state == PUBLISHED), None):
        return published
    if not named or (last := named[-1]).state == REMOVED:
        return None
    starts = [*(each.start for each in last.versions), *(pause.start for pause in last.pauses)]
    return last if version.values == last.versions[-1].values or version.start <= max(starts) else None
