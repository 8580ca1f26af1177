"""Tell which rollouts a fetch gets, by the store's clock.

The result is worked out once for each span of time in which no stage begins and no rollout ends, and is shared by all
fetches. Nothing here refers to a Snapshot, so a cached answer does not keep one in memory.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from cachetools import LRUCache

from configsvc.documents.rollouts import Rollout
from configsvc.model.access import Caller, Grant
from configsvc.model.problems import Problem
from configsvc.model.rollout_progress import EnvironmentProgress
from configsvc.model.rollouts import RolloutProgress, StagesBegun, stages_to_text
from configsvc.resolve.layers import override_places
from configsvc.resolve.plan import Plan, Selection
from configsvc.resolve.rollout_progress import progress_of
from configsvc.resolve.rollouts import expiry_of, rollout_errors, rollouts_for, stages_begun
from configsvc.server.fetch.request import FetchRequest, StageCounts
from configsvc.server.fetch.revisions import Dependencies, OpenRevision, Versions
from configsvc.server.state_tracker import ProjectState
from configsvc.server.thread_pool import SingleFlight, ThreadPool
from configsvc.store.local.permissions import denied
from configsvc.store.local.revisions import parse_time

_EVER, _NEVER = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
_MAX_RUNS = 10_000


class RunRollouts:
    """The rollouts that one run gets. Runs that get the same ones share this object."""

    def __init__(self, rollouts: Iterable[Rollout], problems: tuple[Problem, ...], documents: Mapping[str, Hashable]):
        self.by_name = {rollout.name: rollout for rollout in rollouts}
        self.names = tuple(self.by_name)
        self.problems = problems
        self.overrides = [rollout for rollout in self.by_name.values() if rollout.place.job or rollout.place.customer]
        self._by_key: dict[str, list[str]] = {}
        self._by_stem: dict[str, set[Hashable]] = {}
        for name, rollout in self.by_name.items():
            for key in rollout.settings.definitions:
                self._by_key.setdefault(key, []).append(name)
                self._by_stem.setdefault(rollout.place_of(key).stem, set()).add(documents[name])

    def setting(self, plan: Plan) -> set[str]:
        """Return the names of those that set one of a plan's variables."""
        return {name for key in self._by_key.keys() & plan.entries.keys() for name in self._by_key[key]}

    def expiry(self, plan: Plan) -> datetime | None:
        """Return what `expiry_of` does, looking only at the variables that they set."""
        own = {key: plan.entries[key] for key in self._by_key.keys() & plan.entries.keys()}
        return expiry_of(plan._replace(entries=own), self.by_name)

    def effect_on(self, dependencies: Iterable[Dependencies]) -> frozenset[Hashable]:
        """Identify what they add to the documents that a result was built from. It is empty if they add nothing."""
        stems = (stem for each in dependencies for stem in self._by_stem.keys() & each.names)
        return frozenset(self.problems).union(*(self._by_stem[stem] for stem in stems))


NO_ROLLOUTS = RunRollouts((), (), {})


class _Documents:
    """An environment's rollouts in one revision."""

    def __init__(self, rollouts: Mapping[str, Rollout], versions: Versions) -> None:
        self.rollouts = rollouts
        self._problems = rollout_errors(rollouts)
        self._versions = {name: versions.of[rollout.file.rpartition(".")[0]] for name, rollout in rollouts.items()}
        self._shared: LRUCache[tuple[str, ...], RunRollouts] = LRUCache(256)
        places = [rollout.place for rollout in rollouts.values()]
        stages = [stage for rollout in rollouts.values() for stage in rollout.schedule.stages]
        self.instances = {place.instance for place in places}
        self.jobs = {place.job for place in places}.union(*(stage.jobs for stage in stages))
        self.customers = {place.customer for place in places}.union(*(stage.customers for stage in stages))
        """The names that they mention. Runs that differ only in other names get the same rollouts."""

    def for_run(self, begun: StagesBegun, selection: Selection) -> RunRollouts:
        places = {place[1:] for place in override_places(selection, selection.environment)}
        reaching = rollouts_for(self.rollouts, begun, selection)
        own = [each for each in reaching if each.place[1:] in places or not any(each.place[1:])]
        if (names := tuple(each.name for each in own)) not in self._shared:
            self._shared[names] = RunRollouts(own, self._problems, self._versions)
        return self._shared[names]


class Stages:
    """The stages that have begun in an environment, with the span of the store's time for which that holds."""

    def __init__(
        self, documents: _Documents, counts: StageCounts, start: datetime = _EVER, end: datetime = _NEVER
    ) -> None:
        self.counts, self.start, self.end = counts, start, end
        self._documents = documents
        self._runs: dict[Hashable, RunRollouts] = {}
        self._texts: dict[Hashable, bytes] = {}

    def hold_at(self, now: datetime) -> bool:
        return self.start <= now < self.end

    def for_run(self, selection: Selection, root_job: str | None) -> RunRollouts:
        _, job, instance, customer, _ = selection
        jobs, customers = self._documents.jobs, self._documents.customers
        key = (
            job in jobs and job,
            instance in self._documents.instances and instance,
            (root := root_job or job) in jobs and root,
            customer in customers and customer,
        )
        if (found := self._runs.get(key)) is None:
            if len(self._runs) >= _MAX_RUNS:
                self._runs.clear()
            found = self._runs[key] = self._documents.for_run(StagesBegun(self.counts, root_job), selection)
        return found

    def text_for(self, grant: Grant) -> bytes:
        """Return the stages as a header, without the rollouts that reach none of the grant's jobs and customers."""
        key = grant.jobs, grant.customers
        if (text := self._texts.get(key)) is None:
            rollouts = self._documents.rollouts
            own = [(name, n) for name, n in self.counts if name in rollouts and _reaches(rollouts[name], n, grant)]
            text = self._texts[key] = stages_to_text(tuple(own)).encode()
        return text


def _reaches(rollout: Rollout, count: int, grant: Grant) -> bool:
    def includes(scope: tuple[str, ...], names: Iterable[str]) -> bool:
        return any(not scope or name in scope for name in names)

    named = (grant.jobs, rollout.place.job), (grant.customers, rollout.place.customer)
    return all(name is None or includes(scope, [name]) for scope, name in named) and any(
        stage.is_for_everyone or includes(grant.jobs, stage.jobs) or includes(grant.customers, stage.customers)
        for stage in rollout.schedule.stages[:count]
    )


def require_root_job(caller: Caller, job: str) -> None:
    """Refuse a root outside the caller's scope, which would give it the values of that job's stages."""
    if caller.grant.jobs and job not in caller.grant.jobs:
        hint = "In an environment with rollouts, a job tree follows its root. Use one token for the whole tree."
        raise denied("is not for the job at the root of this tree", hint, caller)


class Timeline:
    """An environment's stages at any time, for one revision and what the store knows of their progress."""

    def __init__(self, rollouts: Mapping[str, Rollout], versions: Versions, progress: Mapping[str, RolloutProgress]):
        self._documents = _Documents(rollouts, versions)
        self._progress = progress
        schedules = [(rollout.schedule, progress[name]) for name, rollout in rollouts.items()]
        self._changes = sorted(
            {time for schedule, known in schedules for time in (*schedule.start_times(known), schedule.until) if time}
        )
        self._present: Stages | None = None
        self._fixed: LRUCache[StageCounts, Stages] = LRUCache(16)

    def stages_for(self, request: FetchRequest, now: datetime) -> Stages:
        if request.stages is not None:
            return self._given(request.stages)
        if request.now:
            return self._given(self._counts(request.now))
        at = parse_time(request.at) if request.at and not request.at.isdigit() else None
        if at and at <= now:
            return self._given(self._counts(at))
        if not (self._present and self._present.hold_at(now)):
            start = max((time for time in self._changes if time <= now), default=_EVER)
            end = min((time for time in self._changes if time > now), default=_NEVER)
            self._present = Stages(self._documents, self._counts(now), start, end)
        return self._present

    def earlier(self, selection: Selection, now: datetime) -> list[StageCounts]:
        """Return stages for each set of rollouts that a run has had until now, the latest first."""
        found: dict[tuple[str, ...], StageCounts] = {}
        for counts in map(self._counts, [*(time for time in self._changes[::-1] if time <= now), _EVER]):
            found.setdefault(self._documents.for_run(StagesBegun(counts), selection).names, counts)
        return list(found.values())

    def _counts(self, now: datetime) -> StageCounts:
        return stages_begun(self._documents.rollouts.values(), now, lambda each: self._progress[each.name]).counts

    def _given(self, counts: StageCounts) -> Stages:
        if counts not in self._fixed:
            self._fixed[counts] = Stages(self._documents, counts)
        return self._fixed[counts]


class InForce(NamedTuple):
    """An environment's stages, with the rollouts that they give one fetch."""

    stages: Stages
    rollouts: RunRollouts


class Rollouts:
    def __init__(self, clock: Callable[[], datetime], store_threads: ThreadPool) -> None:
        self.clock = clock
        """Returns the store's time without a query."""
        self._store_threads = store_threads
        self._flights = SingleFlight()
        self._timelines: LRUCache[Hashable, Timeline] = LRUCache(16)

    async def in_force(self, state: ProjectState, revision: OpenRevision, request: FetchRequest) -> InForce | None:
        """Return what a fetch gets, or None if its environment has no rollout."""
        if not (timeline := await self.timeline(state, revision, request.selection.environment)):
            return None
        stages = timeline.stages_for(request, self.clock())
        return InForce(stages, stages.for_run(request.selection, request.root_job))

    async def timeline(self, state: ProjectState, revision: OpenRevision, environment: str) -> Timeline | None:
        if (environment := environment.casefold()) not in revision.versions.environments_with_rollouts:
            return None
        key = (state.project, state.row, revision.number, environment)
        try:
            return self._timelines[key]
        except KeyError:
            reading = partial(self._store_threads.run, self._read, state, revision, environment)
        timeline = await self._flights.share(key, reading)
        self._timelines[key] = timeline
        return timeline

    def _read(self, state: ProjectState, revision: OpenRevision, environment: str) -> Timeline:
        rollouts = revision.snapshot.rollouts(environment)
        known = EnvironmentProgress(self.clock(), state.access.rollouts.get(environment, ()))
        progress = {name: progress_of(known, rollout) for name, rollout in rollouts.items()}
        return Timeline(rollouts, revision.versions, progress)
