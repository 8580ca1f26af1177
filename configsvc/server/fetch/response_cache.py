"""Build the answer to a fetch once, and cache it for as long as everything that it was built from is unchanged."""

import math
import time
from collections.abc import Callable, Hashable
from typing import NamedTuple

from cachetools import LRUCache

from configsvc.model.access import Caller
from configsvc.model.limits import KIB, MIB
from configsvc.model.references import FILE
from configsvc.server.audit import Event
from configsvc.server.fetch import evaluation
from configsvc.server.fetch.evaluation import NO_INPUTS, Answer, Unleased
from configsvc.server.fetch.plan_cache import Basis, PlanCache
from configsvc.server.fetch.posted_inputs import PostedInputs
from configsvc.server.fetch.request import FetchRequest, ResponseBody
from configsvc.server.fetch.sources import Sources
from configsvc.server.state_tracker import ProjectState
from configsvc.server.thread_pool import SingleFlight, ThreadPool, cache_if_fits, expire_at

_MAX_BYTES = 32 * MIB


class _Entry(NamedTuple):
    answer: Answer
    size: int
    """In bytes, including the key."""


class ResponseCache:
    def __init__(self, plan_cache: PlanCache, sources: Sources, compute_thread: ThreadPool) -> None:
        self._plan_cache = plan_cache
        self._sources = sources
        self._compute_thread = compute_thread
        self._flights = SingleFlight()
        self._entries: LRUCache[Hashable, _Entry] = LRUCache(_MAX_BYTES, lambda entry: entry.size)

    async def answer(
        self,
        state: ProjectState,
        caller: Caller,
        revision: int,
        fetch_request: FetchRequest,
        posted: PostedInputs | None,
    ) -> Answer:
        """Return the answer for a caller whose permission has been checked. Answers to a POST are never cached."""
        if posted:
            return await self._build(state, caller, revision, fetch_request, posted)
        key: tuple[object, ...] = (fetch_request, caller.grant, state.access.stamp, state.generation)
        entry = self._entries.get(key)
        answer = entry.answer if entry else None
        if (
            answer
            and answer.basis.revision != revision
            and await self._plan_cache.is_valid_for(state, answer.basis, revision)
        ):
            answer = self._store(key, fetch_request, answer._replace(basis=Basis(revision, answer.basis.stems)))
        if answer and answer.basis.revision == revision and time.monotonic() < answer.until:
            return answer

        async def build() -> Answer:
            return self._store(key, fetch_request, await self._build(state, caller, revision, fetch_request, None))

        return await self._flights.share_fresh((key, revision), build, lambda built: built.until)

    async def leased(
        self, fetch_request: FetchRequest, unleased: Unleased, created: Callable[[str], None]
    ) -> tuple[ResponseBody, Event]:
        """Create the dynamic credentials for one request, and return the finished body and its audit event."""
        plan = unleased.plan
        readings, _ = await self._sources.lease(unleased.references, created)
        plan = plan._replace(readings={**plan.readings, **readings})
        return (await self._compute_thread.run(evaluation.evaluate_body, fetch_request, plan))[
            0
        ], evaluation.context_event(plan)

    def _store(self, key: Hashable, fetch_request: FetchRequest, answer: Answer) -> Answer:
        cache_if_fits(self._entries, key, _Entry(answer, _size(fetch_request, answer)))
        if answer.until < math.inf:
            expire_at(answer.until, self._entries, key)
        return answer

    async def _build(
        self,
        state: ProjectState,
        caller: Caller,
        revision: int,
        fetch_request: FetchRequest,
        posted: PostedInputs | None,
    ) -> Answer:
        planned = await self._plan_cache.plan(state, revision, caller, fetch_request.selection, fetch_request.name)
        plan, references, key = planned.plan, planned.references, state.access.etag_key
        basis, compute = Basis(revision, planned.basis.stems), self._compute_thread.run
        served = self._sources.allowed(state, plan.selection.environment, references)
        if fetch_request.response_format is None:
            return await compute(evaluation.plan_answer, key, fetch_request, plan, basis, served)
        if posted:
            files = [r.target for r in references if r.kind == FILE.name and r not in served]
            await compute(posted.refuse_unread, [*(load.path for load in plan.loads), *files], served)
        if fetch_request.sets or plan.loads or (posted and posted.sets):
            plan, references = await compute(evaluation.apply_overrides, fetch_request, plan, posted)
            served = self._sources.allowed(state, plan.selection.environment, references)
        read = await self._sources.read(served)
        return await compute(
            evaluation.context_answer, key, fetch_request, plan, basis, references, read, posted or NO_INPUTS
        )


def _size(fetch_request: FetchRequest, answer: Answer) -> int:
    content = answer.content
    own = sum(map(len, content.parts)) if isinstance(content, ResponseBody) else len(content.plan.entries) * KIB // 2
    texts = [
        *fetch_request.selection.groups,
        *fetch_request.overridden,
        *(text for pair in fetch_request.sets for text in pair),
        answer.event.detail,
    ]
    return own + sum(len(text) + 96 for text in texts) + len(answer.basis.stems) * 128 + 2 * KIB
