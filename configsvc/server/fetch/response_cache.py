"""Have the answer to a fetch made once, and keep it for as long as all that it was made from still holds."""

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
from configsvc.server.fetch.request import Document, FetchRequest, Inputs
from configsvc.server.fetch.sources import Sources
from configsvc.server.freshness import ProjectState
from configsvc.server.thread_pool import SingleFlight, ThreadPool, forget_at, keep

_KEPT_BYTES = 32 * MIB


class _Kept(NamedTuple):
    answer: Answer
    size: int
    """In bytes, with its key."""


class ResponseCache:
    def __init__(self, catalog: PlanCache, sources: Sources, computer: ThreadPool) -> None:
        self._catalog = catalog
        self._sources = sources
        self._computer = computer
        self._flights = SingleFlight()
        self._kept: LRUCache[Hashable, _Kept] = LRUCache(_KEPT_BYTES, lambda kept: kept.size)

    async def answer(
        self, standing: ProjectState, caller: Caller, revision: int, ask: FetchRequest, given: Inputs | None
    ) -> Answer:
        """For a caller whose permission has been checked. What a runner posts is never kept."""
        if given:
            return await self._make(standing, caller, revision, ask, given)
        key: tuple[object, ...] = (ask, caller.grant, standing.access.stamp, standing.generation)
        kept = self._kept.get(key)
        answer = kept.answer if kept else None
        if answer and answer.basis.revision != revision and await self._catalog.holds(standing, answer.basis, revision):
            answer = self._keep(key, ask, answer._replace(basis=Basis(revision, answer.basis.stems)))
        if answer and answer.basis.revision == revision and time.monotonic() < answer.until:
            return answer

        async def make() -> Answer:
            return self._keep(key, ask, await self._make(standing, caller, revision, ask, None))

        return await self._flights.share_fresh((key, revision), make, lambda made: made.until)

    async def leased(
        self, ask: FetchRequest, unleased: Unleased, created: Callable[[str], None]
    ) -> tuple[Document, Event]:
        plan = unleased.plan
        readings, _ = await self._sources.lease(unleased.references, created)
        plan = plan._replace(readings={**plan.readings, **readings})
        return (await self._computer.run(evaluation.evaluated, ask, plan))[0], evaluation.context_event(plan)

    def _keep(self, key: Hashable, ask: FetchRequest, answer: Answer) -> Answer:
        keep(self._kept, key, _Kept(answer, _size(ask, answer)))
        if answer.until < math.inf:
            forget_at(answer.until, self._kept, key)
        return answer

    async def _make(
        self, standing: ProjectState, caller: Caller, revision: int, ask: FetchRequest, given: Inputs | None
    ) -> Answer:
        planned = await self._catalog.plan(standing, revision, caller, ask.selection, ask.name)
        plan, references, key = planned.plan, planned.references, standing.access.etag_key
        basis, compute = Basis(revision, planned.basis.stems), self._computer.run
        served = self._sources.allowed(standing, plan.selection.environment, references)
        if ask.form is None:
            return await compute(evaluation.plan_answer, key, ask, plan, basis, served)
        if given:
            files = [r.target for r in references if r.kind == FILE.name and r not in served]
            await compute(given.refuse_unread, [*(load.path for load in plan.loads), *files], served)
        if ask.sets or plan.loads or (given and given.sets):
            plan, references = await compute(evaluation.overridden, ask, plan, given)
            served = self._sources.allowed(standing, plan.selection.environment, references)
        read = await self._sources.read(served)
        return await compute(evaluation.context_answer, key, ask, plan, basis, references, read, given or NO_INPUTS)


def _size(ask: FetchRequest, answer: Answer) -> int:
    content = answer.content
    own = sum(map(len, content.parts)) if isinstance(content, Document) else len(content.plan.entries) * KIB // 2
    texts = [*ask.selection.groups, *ask.overridden, *(text for pair in ask.sets for text in pair), answer.event.detail]
    return own + sum(len(text) + 96 for text in texts) + len(answer.basis.stems) * 128 + 2 * KIB
