"""A rollout's schedule, and the stages that have begun at a given time. Nothing here reads a clock or a store."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from types import MappingProxyType
from typing import NamedTuple


class RolloutStage(NamedTuple):
    """A time, and the runs that get the values from then on. Without jobs or customers, all runs do."""

    start: datetime
    jobs: tuple[str, ...] = ()
    customers: tuple[str, ...] = ()
    after_successes: int = 0
    """How many runs must have succeeded with the rollout since the stage before this one began."""

    @property
    def is_for_everyone(self) -> bool:
        return not (self.jobs or self.customers)

    def includes(self, job: str | None, customer: str | None) -> bool:
        return self.is_for_everyone or job in self.jobs or customer in self.customers


class Pause(NamedTuple):
    """The time from a failure until someone resumed the rollout. No stage but the first begins in it."""

    start: datetime
    end: datetime | None = None
    run: str | None = None
    """The ID of the run that failed."""


class RolloutProgress(NamedTuple):
    """What a store has learnt from the runs that had a rollout."""

    pauses: Sequence[Pause] = ()
    """In the order in which they began."""
    successes: Mapping[int, Sequence[datetime]] = MappingProxyType({})
    """When runs succeeded, in order, by the number of stages that had begun when they started."""


class Schedule(NamedTuple):
    stages: tuple[RolloutStage, ...]
    until: datetime | None = None

    def start_times(self, progress: RolloutProgress) -> list[datetime]:
        """Return when each stage begins. The list ends before the first that waits for a resume or for successes."""
        times: list[datetime] = []
        for stage in self.stages:
            successes = progress.successes.get(len(times), ())[: stage.after_successes]
            if len(successes) < stage.after_successes:
                break
            time = max([stage.start, *times[-1:], *successes[-1:]])
            for pause in progress.pauses if times else ():
                if pause.start < time and pause.end is None:
                    return times
                if pause.start < time and pause.end:
                    time = max(time, pause.end)
            times.append(time)
        return times

    def stages_begun(self, now: datetime, progress: RolloutProgress) -> int:
        """Return how many stages have begun, or 0 once the rollout has ended."""
        return 0 if self.has_ended(now) else sum(time <= now for time in self.start_times(progress))

    def has_ended(self, now: datetime) -> bool:
        return self.until is not None and self.until <= now

    def next_change(self, now: datetime, progress: RolloutProgress) -> datetime | None:
        """Return when the next stage begins or the rollout ends, unless its progress changes first."""
        times = [] if self.has_ended(now) else [*self.start_times(progress), *filter(None, [self.until])]
        return min((time for time in times if time > now), default=None)

    def includes(self, stages_begun: int, job: str | None, customer: str | None) -> bool:
        """Return whether a run of this job and customer is in one of the stages that have begun."""
        return any(stage.includes(job, customer) for stage in self.stages[:stages_begun])
