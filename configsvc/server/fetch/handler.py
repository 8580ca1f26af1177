"""A runner's request, from its token to its reply. Each turn of a wait starts again at the token."""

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
        """A context or a plan. `given` is what a POST brought."""
        visit.selection = ask.selection
        try:
            return await self._fetch(visit, ask, wait, given)
        except Refusal as refusal:
            if ask.form is None:  # A plan goes to ctx, which has the flags.
                raise
            raise Refusal(*map(with_parameters, refusal.problems)) from None

    async def _fetch(self, visit: RequestContext, ask: FetchRequest, wait: float, given: Inputs | None) -> Reply:
        standing, answer = await self._current(visit, ask, given)
        if wait and _is_held(visit, answer):
            end = time.monotonic() + min(wait, WAIT_SECONDS)
            gone = asyncio.create_task(visit.hang_up())
            try:
                while _is_held(visit, answer) and not (self._freshness.is_closing or gone.done()):
                    if (now := time.monotonic()) >= end:
                        break
                    await self._freshness.change(standing, min(end - now, max(answer.until - now, POLL_SECONDS)), gone)
                    standing, answer = await self._current(visit, ask, given)
            finally:
                gone.cancel()
        revision = answer.basis.revision
        headers = [(b"etag", answer.etag), (b"ctx-revision", b"%d" % revision), *PRIVATE]
        if _is_held(visit, answer):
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

    async def _current(
        self, visit: RequestContext, ask: FetchRequest, given: Inputs | None
    ) -> tuple[ProjectState, Answer]:
        standing, caller = await self._gate.admit(visit, ask.project)
        require_selection(caller, FETCH, ask.selection)
        revision = await self._catalog.number(standing, ask.at)
        return standing, await self._answers.answer(standing, caller, revision, ask, given)


def _is_held(visit: RequestContext, answer: Answer) -> bool:
    """An ETag's digits are found alike in a list, behind a proxy's W/, and when a shell has eaten the quotes."""
    held = visit.headers.get(b"if-none-match", b"")
    return answer.etag[1:-1] in held or held == b"*"
