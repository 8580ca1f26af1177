"""Build the answer to a fetch once, and cache it for as long as everything that it was built from is unchanged."""

import asyncio
import math
import time
from collections.abc import Callable, Hashable
from datetime import timedelta
from functools import partial

from cachetools import LRUCache, TTLCache

from configsvc.db.project_state import StateRow
from configsvc.model.limits import KIB, MIB
from configsvc.model.problems import Refusal
from configsvc.server.audit import Event
from configsvc.server.fetch.evaluation import Answer, AnswerBuilder, Fetch, NeedsCredentials, Served, leased_body
from configsvc.server.fetch.job_state import JobState, JobStateReader, NeedsJobState
from configsvc.server.fetch.request import FetchRequest, ResponseBody, StageCounts
from configsvc.server.fetch.revisions import Revisions
from configsvc.server.fetch.rollouts import InForce, Rollouts
from configsvc.server.fetch.sources import Sources
from configsvc.server.http.replies import is_overloaded
from configsvc.server.http.request_context import RequestContext
from configsvc.server.metrics import Metrics
from configsvc.server.settings import QUEUED_REQUESTS
from configsvc.server.state_tracker import ProjectState
from configsvc.server.thread_pool import SingleFlight, cache_if_fits
from configsvc.server.work_queue import WorkQueue

_MAX_BYTES = 32 * MIB
_SERVED_SECONDS = 15


class ResponseCache:
    def __init__(
        self,
        revisions: Revisions,
        rollouts: Rollouts,
        builder: AnswerBuilder,
        sources: Sources,
        job_states: JobStateReader,
        queue: WorkQueue,
        metrics: Metrics,
    ) -> None:
        self._revisions = revisions
        self._rollouts = rollouts
        self.clock = rollouts.clock
        self._builder = builder
        self._sources = sources
        self._job_states = job_states
        self._queue = queue
        self._metrics = metrics
        self._flights = SingleFlight()
        self._answers: LRUCache[Hashable, Answer] = LRUCache(_MAX_BYTES, _size)
        self._served: TTLCache[Hashable, Served] = TTLCache(2 * QUEUED_REQUESTS, _SERVED_SECONDS)
        """For the plans built last. Their runners may ask for references next, when the plan has been evicted."""

    async def answer(
        self,
        state: ProjectState,
        fetch: Fetch,
        request_context: RequestContext | None,
        client_etags: bytes = b"",
        may_wait: bool = False,
        previous: Answer | None = None,
    ) -> Answer:
        """Return the answer for a caller whose permission has been checked. Answers to a POST are never cached.

        An answer whose ETag the client has may lack its content. If the client will then wait for a change, its secrets
        may also be as old as the watchers' last poll. `previous` is an earlier answer, in case the cache has lost it.
        """
        key = fetch.key
        answer = self._answers.get(key) or previous
        if answer and (
            answer.row != state.row or (answer.in_force and not answer.in_force.stages.hold_at(self.clock()))
        ):
            answer = await self._revalidated(state, fetch, answer)
        job_state = None
        if answer and answer.job_state:
            job_state = await self._job_states.read(
                state.project, answer.job_state.owner, answer.revision, fetch.caller
            )
            answer = answer if job_state.versions == answer.job_state else None
        arrived = time.monotonic()
        if answer and answer.content and arrived < answer.until:
            return answer
        if (
            answer
            and answer.etag[1:-1] in client_etags
            and arrived < answer.changes_at
            and await self._sources.are_unchanged(answer.secrets, arrived, may_wait, has_waited=previous is not None)
        ):
            return answer
        while True:
            build = partial(self._build, state, fetch, request_context, arrived, job_state)
            # What a refusal may name depends on the whole grant.
            flight = (key, state.row, fetch.caller.grant, job_state and job_state.versions)
            try:
                built = await self._flights.share_fresh(flight, build, arrived)
                if isinstance(built, NeedsJobState):
                    # Each request reads for itself, since a shared read may have begun before a save that it must see.
                    job_state = await self._job_states.read(state.project, built.owner, built.revision, fetch.caller)
                elif not (built.in_force and self._had_ended(built.in_force, arrived)):
                    return built
            except Refusal as refusal:
                # Work that was shared with another request may have been dropped for that one's sake.
                if not is_overloaded(refusal) or (request_context and self._queue.refuses(request_context, arrived)):
                    raise

    async def served(self, state: ProjectState, fetch: Fetch, request_context: RequestContext) -> tuple[int, Served]:
        """Return the revision of the plan that a fetch describes, and what the server may read for it."""
        revision = await self._revisions.open(state, fetch.request.at)
        in_force = await self._rollouts.in_force(state, revision, fetch.request)
        if not (served := self._served.get(_served_key(fetch, state.row, revision.number, in_force))):
            served = (await self.answer(state, fetch, request_context)).served
        assert served
        return revision.number, served

    async def earlier_stages(self, state: ProjectState, request: FetchRequest) -> list[StageCounts]:
        """Return stages for each set of rollouts that a fetch has had in its revision, the latest first."""
        revision = await self._revisions.open(state, request.at)
        timeline = await self._rollouts.timeline(state, revision, request.selection.environment)
        return timeline.earlier(request.selection, self.clock()) if timeline else []

    async def leased(
        self, fetch_request: FetchRequest, incomplete: NeedsCredentials, created: Callable[[str], None]
    ) -> tuple[ResponseBody, Event]:
        """Create the dynamic credentials for one request, and return the finished body and its audit event."""
        readings, _ = await self._sources.lease(incomplete.references, created)
        plan = incomplete.plan._replace(readings={**incomplete.plan.readings, **readings})
        return await self._queue.run(partial(leased_body, fetch_request, plan), None)

    async def _revalidated(self, state: ProjectState, fetch: Fetch, answer: Answer) -> Answer | None:
        """Return an answer from another state of the project, or from other stages, if it is still valid."""
        revision = await self._revisions.open(state, fetch.request.at)
        if answer.access != (state.access.etag_key, state.access.allowances):
            return None
        if not all(dependencies.are_unchanged(revision.versions) for dependencies in answer.dependencies):
            return None
        in_force = await self._rollouts.in_force(state, revision, fetch.request)
        if answer.rollouts_effect != (in_force.rollouts.effect_on(answer.dependencies) if in_force else frozenset()):
            return None
        return self._store(fetch, answer._replace(row=state.row, revision=revision.number, in_force=in_force))

    def _had_ended(self, in_force: InForce, arrived: float) -> bool:
        """Return whether these stages were over when a request arrived. It may have shared an earlier one's work."""
        return in_force.stages.end <= self.clock() - timedelta(seconds=time.monotonic() - arrived)

    async def _build(
        self,
        state: ProjectState,
        fetch: Fetch,
        request_context: RequestContext | None,
        arrived: float,
        job_state: JobState | None,
    ) -> Answer | NeedsJobState:
        revision = await self._revisions.open(state, fetch.request.at)
        in_force = await self._rollouts.in_force(state, revision, fetch.request)
        build = partial(self._builder.build, state, revision, fetch, in_force, arrived, job_state)
        built = await self._queue.run(build, request_context, arrived)
        if isinstance(built, NeedsJobState):
            return built
        if not isinstance(built, Answer):
            # Planning again is cheap, and keeps thousands of plans out of memory while Vault is slow.
            built = await self._queue.run(partial(build, await self._sources.read(built, arrived)), None)
        assert isinstance(built, Answer)
        self._metrics.responses_built += 1
        return self._store(fetch, built)

    def _store(self, fetch: Fetch, answer: Answer) -> Answer:
        if answer.served and answer.served.references:
            self._served[_served_key(fetch, answer.row, answer.revision, answer.in_force)] = answer.served
        if not fetch.posted:
            cache_if_fits(self._answers, fetch.key, answer)
            if answer.content and answer.until < math.inf:
                asyncio.get_running_loop().call_later(
                    answer.until - time.monotonic(), self._expire, fetch.key, answer.until
                )
        return answer

    def _expire(self, key: Hashable, until: float) -> None:
        """Drop an answer's content, so that a secret does not stay in memory unused."""
        if (answer := self._answers.get(key)) and answer.until <= until:
            self._answers[key] = answer._replace(content=None)


def _served_key(fetch: Fetch, row: StateRow | None, revision: int, in_force: InForce | None) -> Hashable:
    request, rollouts = fetch.request, in_force and in_force.rollouts.names
    return request.project, row, revision, request.selection, request.name, hash(request.overridden), rollouts


def _size(answer: Answer) -> int:
    """Estimate the bytes that an answer takes in the cache, with its key."""
    content = answer.content
    own = sum(map(len, content.parts)) if isinstance(content, ResponseBody) else 0
    own += len(content.plan.entries) * KIB // 2 if isinstance(content, NeedsCredentials) else 0
    shared = 16 * len(answer.dependencies[0]) + 8 * len(answer.dependencies) + 100 * len(answer.secrets)
    return own + shared + answer.request_size + len(answer.event.detail) + 3 * KIB // 2
