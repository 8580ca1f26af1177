"""A rollout's schedule, and the stages that have begun at a given time. Nothing here reads a clock or a store."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import quote, unquote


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
    stages: int | None = None
    """How many stages had begun. The others stay held even if an edit dates them before the pause."""

    def holds(self, earlier_stages: int, time: datetime) -> bool:
        return self.start < time or (self.stages is not None and self.stages <= earlier_stages)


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
                if pause.holds(len(times), time):
                    if pause.end is None:
                        return times
                    time = max(time, pause.end)
            times.append(time)
        return times

    def stages_begun(self, now: datetime, progress: RolloutProgress) -> int:
        """Return how many stages have begun, or 0 once the rollout has ended."""
        progress = progress._replace(pauses=[pause for pause in progress.pauses if pause.start <= now])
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


class StagesBegun(NamedTuple):
    """How far an environment's rollouts had come when a job tree started. Every run of the tree uses the same."""

    counts: tuple[tuple[str, int], ...] = ()
    """The name of each rollout that is in force, with the number of its stages that have begun."""
    job: str | None = None
    """The job of the tree's root, which decides for its children. None lets the selection's own job decide."""

    def for_job(self, job: str | None) -> "StagesBegun":
        """Return the stages as a run of this job passes them on. The first run that has a job decides."""
        return self._replace(job=self.job or job)


When: TypeAlias = datetime | StagesBegun | None
"""What decides a plan's rollouts: a time, the stages that a job tree started with, or None for the present."""


def stages_to_text(counts: Sequence[tuple[str, int]]) -> str:
    """Write the counts of `StagesBegun` in ASCII, for a header or a query."""
    return ",".join(f"{quote(name, safe='', errors='replace')}:{count}" for name, count in counts) or "none"


def stages_from_text(text: str) -> tuple[tuple[str, int], ...]:
    """Read what `stages_to_text` wrote, or raise ValueError."""
    counts = {}
    for item in () if text == "none" else text.split(","):
        if not (found := re.fullmatch(r"([^:]+):([1-9][0-9]{0,3})", item)) or unquote(found[1]) in counts:
            raise ValueError("write the stages like name:2,other:1, or as none")
        counts[unquote(found[1])] = int(found[2])
    return tuple(counts.items())


def stages_from_json(record: Any) -> StagesBegun | None:
    """Read stages, or None, as `json` has written them."""
    if record is None:
        return None
    counts, job = record
    return StagesBegun(tuple((name, count) for name, count in counts), job)
