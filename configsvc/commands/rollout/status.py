"""Say how far each rollout has come, in the store and in the files, for `ctx rollout`."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from configsvc.commands.shared.stores import Stores, stored
from configsvc.documents.rollouts import Rollout
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Refusal, unknown
from configsvc.model.rollout_progress import EnvironmentProgress, RunCounts
from configsvc.model.rollouts import Pause, RolloutProgress, RolloutStage
from configsvc.resolve.rollout_progress import progress_of, runs_of
from configsvc.review.diff.rollouts import meaning, rollouts_of


class NextStage(NamedTuple):
    stage: RolloutStage
    start: datetime | None
    """None while it waits for a resume or for successes."""
    missing_successes: int


class RolloutStatus(NamedTuple):
    """One version of a rollout. A rollout that was edited since it was published has two."""

    rollout: Rollout
    is_published: bool
    is_in_files: bool | None
    """None without a workspace."""
    is_served: bool
    """Whether runs read this version. They read the files only if no store is named."""
    now: datetime
    progress: RolloutProgress
    runs: RunCounts

    @property
    def stages_begun(self) -> int:
        return self.rollout.schedule.stages_begun(self.now, self.progress) if self.is_served else 0

    @property
    def has_ended(self) -> bool:
        return self.rollout.schedule.has_ended(self.now)

    @property
    def reaches_everyone(self) -> bool:
        """Return whether every run to which its values apply has it, also as the child of any job."""
        return self.rollout.schedule.includes(self.stages_begun, None, self.rollout.place.customer)

    @property
    def reached(self) -> RolloutStage | None:
        """Return the stages that have begun as one stage, or None if nobody has the rollout."""
        stages = self.rollout.schedule.stages[: self.stages_begun]
        if not stages or stages[-1].is_for_everyone:
            return stages[-1] if stages else None
        jobs = dict.fromkeys(job for stage in stages for job in stage.jobs)
        customers = dict.fromkeys(customer for stage in stages for customer in stage.customers)
        return RolloutStage(stages[0].start, tuple(jobs), tuple(customers))

    @property
    def next_stage(self) -> NextStage | None:
        schedule, begun = self.rollout.schedule, self.stages_begun
        if self.has_ended or begun == len(schedule.stages):
            return None
        stage, times = schedule.stages[begun], schedule.start_times(self.progress)
        missing = max(0, stage.after_successes - len(self.progress.successes.get(begun, ())))
        return NextStage(stage, times[begun] if begun < len(times) else None, missing)

    @property
    def pause(self) -> Pause | None:
        """Return the pause that holds back the next stage."""
        is_waiting = (following := self.next_stage) and following.start is None
        return next((pause for pause in self.progress.pauses if pause.end is None and is_waiting), None)


def list_rollouts(stores: Stores, environment: str | None = None) -> list[RolloutStatus]:
    """Return the published and the unpublished rollouts of one environment, or of all."""
    files = stores.snapshot(draft=True) if stores.workspace or not stores.is_named else None
    return statuses(stores, files, environment)


def statuses(stores: Stores, files: Snapshot | None, environment: str | None) -> list[RolloutStatus]:
    stores.refuse_missing_store()
    head = None if stores.is_absent else stores.store.head()
    published = stored(stores.store, head.number) if head else None
    known = {folded: name for side in (published, files) if side for folded, name in side.environment_names.items()}
    if environment and environment.casefold() not in known:
        raise Refusal(unknown("environment", environment, known.values()))
    names = [known[environment.casefold()]] if environment else sorted(known.values())
    return [status for name in names for status in _in_environment(stores, published, files, name)]


def status_in_files(stores: Stores, files: Snapshot, rollout: Rollout) -> RolloutStatus:
    found = statuses(stores, files, rollout.place.environment)
    return next(status for status in found if status.is_in_files and status.rollout.name == rollout.name)


def rollout_named(files: Snapshot, environment: str, name: str) -> Rollout:
    """Find a rollout in the files, or raise Refusal."""
    rollouts = files.rollouts(environment)
    if name not in rollouts:
        problem = unknown("rollout", name, rollouts, f"in the files of {files.environment(environment).name}")
        raise Refusal(problem._replace(hint=f"{problem.hint} If someone else added it, run `ctx pull`.".lstrip()))
    return rollouts[name]


def _in_environment(
    stores: Stores, published: Snapshot | None, files: Snapshot | None, environment: str
) -> Iterator[RolloutStatus]:
    theirs, ours = (rollouts_of(side, environment) if side else {} for side in (published, files))
    if theirs or (ours and not (stores.is_named or stores.is_absent)):
        found = stores.store.rollouts.progress(environment, with_runs=True)
    else:
        found = EnvironmentProgress(datetime.now(UTC), ())

    def status(rollout: Rollout, is_published: bool, is_in_files: bool | None) -> RolloutStatus:
        is_served = is_published or not stores.is_named
        progress, runs = progress_of(found, rollout), runs_of(found, rollout)
        return RolloutStatus(rollout, is_published, is_in_files, is_served, found.now, progress, runs)

    for name in sorted({*theirs, *ours}):
        is_same = name in theirs and name in ours and meaning(theirs[name]) == meaning(ours[name])
        if name in theirs and not is_same:
            yield status(theirs[name], True, False if files else None)
        if name in ours:
            yield status(ours[name], is_same, True)
