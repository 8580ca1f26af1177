"""Handle a runner's request for a context or a plan, including long polling.

A waiting request checks its token again each time it wakes up.
"""

import time
from functools import partial

from configsvc.model.access import Caller
from configsvc.model.problems import Refusal
from configsvc.server import audit
from configsvc.server.audit import AuditBuffer
from configsvc.server.auth.tokens import Authenticator
from configsvc.server.fetch.evaluation import Answer, Fetch, NeedsCredentials
from configsvc.server.fetch.posted_inputs import PostedInputs
from configsvc.server.fetch.request import FetchRequest
from configsvc.server.fetch.response_cache import ResponseCache
from configsvc.server.fetch.rollouts import require_root_job
from configsvc.server.fetch.watchers import POLL_SECONDS, Watchers
from configsvc.server.http.replies import PRIVATE, Reply, with_parameters
from configsvc.server.http.request_context import RequestContext
from configsvc.server.settings import WAIT_SECONDS
from configsvc.store.local.permissions import FETCH, VIEW, may, require_selection


class FetchHandler:
    def __init__(
        self, authenticator: Authenticator, response_cache: ResponseCache, watchers: Watchers, audit_buffer: AuditBuffer
    ) -> None:
        self._authenticator = authenticator
        self._response_cache = response_cache
        self._watchers = watchers
        self._audit_buffer = audit_buffer

    async def fetch(
        self,
        request_context: RequestContext,
        fetch_request: FetchRequest,
        wait: float = 0,
        posted: PostedInputs | None = None,
    ) -> Reply:
        """Return the reply for a context or a plan. `posted` holds the body of a POST."""
        request_context.selection = fetch_request.selection
        if fetch_request.response_format is None and b"readings" in request_context.headers.get(b"prefer", b""):
            fetch_request = fetch_request._replace(with_readings=True)
        try:
            return await self._fetch(request_context, fetch_request, wait, posted)
        except Refusal as refusal:
            if fetch_request.response_format is None:  # A plan is fetched by ctx, so hints that name flags are right.
                raise
            raise Refusal(*map(with_parameters, refusal.problems)) from None

    async def _fetch(
        self, request_context: RequestContext, fetch_request: FetchRequest, wait: float, posted: PostedInputs | None
    ) -> Reply:
        etags = request_context.headers.get(b"if-none-match", b"")
        end = time.monotonic() + min(wait, WAIT_SECONDS)
        previous = None
        while True:
            state, caller = await self._authenticator.authenticate(request_context, fetch_request.project)
            if _only_views(request_context, fetch_request, caller):
                fetch_request = fetch_request._replace(with_readings=False, view_only=True)
            require_selection(caller, VIEW if fetch_request.view_only else FETCH, fetch_request.selection)
            if fetch_request.root_job:
                require_root_job(caller, fetch_request.root_job)
            fetch = Fetch(fetch_request, caller, posted)
            may_wait = bool(wait) and time.monotonic() < end and not self._watchers.is_closing
            answer = await self._response_cache.answer(state, fetch, request_context, etags, may_wait, previous)
            # Matching only the digits works in a list, after a proxy adds W/, and when a shell has removed the quotes.
            is_unchanged = answer.etag[1:-1] in etags or etags == b"*"
            if not (may_wait and is_unchanged) or request_context.has_left:
                break
            now = time.monotonic()
            seconds = min(end - now, max(answer.changes_at - now, POLL_SECONDS))
            answer = answer._replace(content=None)
            answer, is_new = await self._watchers.wait(state, request_context, fetch, answer, seconds)
            if is_new and etags != b"*" and answer.etag[1:-1] not in etags:
                is_unchanged = False
                break
            previous = answer
        revision = answer.revision
        headers = [(b"etag", answer.etag), (b"ctx-revision", b"%d" % revision), *PRIVATE]
        if answer.in_force:
            headers += self._rollout_headers(answer, fetch)
        count = partial(self._audit_buffer.count, fetch_request.project, request_context.actor or "", revision=revision)
        if is_unchanged:
            count(audit.unchanged(answer.event))
            return Reply(304, headers)
        if isinstance(answer.content, NeedsCredentials):
            selection = answer.content.plan.selection
            document, event = await self._response_cache.leased(
                fetch_request, answer.content, lambda path: count(audit.leased(selection, path))
            )
        else:
            assert answer.content
            document, event = answer.content, answer.event
        count(event)
        if answer.served and answer.served.event:
            count(answer.served.event)
        return Reply(200, [(b"content-type", document.media_type), *headers], document.at(revision))

    def _rollout_headers(self, answer: Answer, fetch: Fetch) -> list[tuple[bytes, bytes]]:
        """Return what a runner needs for its children and its offline cache. The ETag covers none of it."""
        headers = [(b"ctx-expires", answer.expires)] if answer.expires else []
        if answer.in_force and not fetch.request.response_format:
            headers.append((b"ctx-stages", answer.in_force.stages.text_for(fetch.caller.grant)))
            if fetch.caller.grant.jobs or fetch.caller.grant.customers:
                headers.append((b"ctx-stages-scoped", b"true"))
            if answer.expires:
                headers.append((b"ctx-time", self._response_cache.clock().isoformat().encode()))
        return headers


def _only_views(request_context: RequestContext, fetch_request: FetchRequest, caller: Caller) -> bool:
    """Return whether a caller who may not fetch asks for a plan that it will only display."""
    return (
        fetch_request.response_format is None
        and b"view" in request_context.headers.get(b"prefer", b"")
        and not may(caller, FETCH)
    )
