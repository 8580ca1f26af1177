"""Handle a runner's request for a context or a plan, including long polling.

A waiting request checks its token again each time it wakes up.
"""

import asyncio
import time

from configsvc.model.problems import Refusal
from configsvc.server import audit
from configsvc.server.audit import AuditBuffer
from configsvc.server.auth.tokens import Authenticator, RequestContext
from configsvc.server.fetch.evaluation import Answer, Unleased
from configsvc.server.fetch.plan_cache import PlanCache
from configsvc.server.fetch.request import FetchRequest, Inputs
from configsvc.server.fetch.response_cache import ResponseCache
from configsvc.server.freshness import POLL_SECONDS, Freshness, ProjectState
from configsvc.server.http.replies import PRIVATE, Reply, with_parameters
from configsvc.server.settings import WAIT_SECONDS
from configsvc.store.local.permissions import FETCH, require_selection


class FetchHandler:
    def __init__(
        self, gate: Authenticator, freshness: Freshness, catalog: PlanCache, answers: ResponseCache, ledger: AuditBuffer
    ) -> None:
        self._gate = gate
        self._freshness = freshness
        self._catalog = catalog
        self._answers = answers
        self._ledger = ledger

    async def fetch(
        self, visit: RequestContext, ask: FetchRequest, wait: float = 0, given: Inputs | None = None
    ) -> Reply:
        """Return the reply for a context or a plan. `given` holds the body of a POST."""
        visit.selection = ask.selection
        try:
            return await self._fetch(visit, ask, wait, given)
        except Refusal as refusal:
            if ask.form is None:  # A plan is fetched by ctx, so hints that name flags are right.
                raise
            raise Refusal(*map(with_parameters, refusal.problems)) from None

    async def _fetch(self, visit: RequestContext, ask: FetchRequest, wait: float, given: Inputs | None) -> Reply:
        standing, answer = await self._current_answer(visit, ask, given)
        if wait and _etag_matches(visit, answer):
            end = time.monotonic() + min(wait, WAIT_SECONDS)
            disconnected = asyncio.create_task(visit.hang_up())
            try:
                while _etag_matches(visit, answer) and not (self._freshness.is_closing or disconnected.done()):
                    if (now := time.monotonic()) >= end:
                        break
                    await self._freshness.change(
                        standing, min(end - now, max(answer.until - now, POLL_SECONDS)), disconnected
                    )
                    standing, answer = await self._current_answer(visit, ask, given)
            finally:
                disconnected.cancel()
        revision = answer.basis.revision
        headers = [(b"etag", answer.etag), (b"ctx-revision", b"%d" % revision), *PRIVATE]
        if _etag_matches(visit, answer):
            self._ledger.count(ask.project, visit.actor or "", audit.unchanged(answer.event), revision)
            return Reply(304, headers)
        if isinstance(answer.content, Unleased):
            selection = answer.content.plan.selection
            document, event = await self._answers.leased(
                ask,
                answer.content,
                lambda path: self._ledger.count(
                    ask.project, visit.actor or "", audit.leased(selection, path), revision
                ),
            )
        else:
            document, event = answer.content, answer.event
        self._ledger.count(ask.project, visit.actor or "", event, revision)
        return Reply(200, [(b"content-type", document.media_type), *headers], document.at(revision))

    async def _current_answer(
        self, visit: RequestContext, ask: FetchRequest, given: Inputs | None
    ) -> tuple[ProjectState, Answer]:
        standing, caller = await self._gate.admit(visit, ask.project)
        require_selection(caller, FETCH, ask.selection)
        revision = await self._catalog.number(standing, ask.at)
        return standing, await self._answers.answer(standing, caller, revision, ask, given)


def _etag_matches(visit: RequestContext, answer: Answer) -> bool:
    """Return whether If-None-Match has the answer's ETag.

    Matching only the digits works in a list, after a proxy adds W/, and when a shell has removed the quotes.
    """
    client_etags = visit.headers.get(b"if-none-match", b"")
    return answer.etag[1:-1] in client_etags or client_etags == b"*"
