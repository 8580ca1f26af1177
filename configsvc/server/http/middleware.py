"""The ASGI middleware around every request: it applies the limits, then updates the metrics, log and audit.

Ordinary fetches are answered here, since going through FastAPI would make them several times slower.
"""

import asyncio
import logging
import re
from collections.abc import Sequence
from contextlib import nullcontext
from time import perf_counter

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from configsvc.model.limits import format_size
from configsvc.model.problems import Problem, Refusal
from configsvc.server import audit
from configsvc.server.fetch.parameters import is_new_fetch_url, parse_fetch_url, parse_references_post
from configsvc.server.http import replies
from configsvc.server.http.body_limits import BodyReader
from configsvc.server.http.browser_security import PAGE_HEADERS, SIGN_IN
from configsvc.server.http.replies import Reply
from configsvc.server.http.request_context import RequestContext
from configsvc.server.logs import log
from configsvc.server.settings import (
    BODY_BYTES,
    BODY_NODES,
    PUSH_BYTES,
    PUSH_NODES,
    SIGN_IN_BYTES,
    URL_BYTES,
)
from configsvc.server.web.sessions import has_cookie
from configsvc.server.worker import Worker
from configsvc.store.local.permissions import EDIT, may

_IN_A_PROJECT = re.compile(r"/v1/projects/([^/]+)/(environments/)?")
_CONTINUES_RUN = re.compile(r"/v1/projects/[^/]+/(runs|state/save|environments/[^/]+/renewals)")
_LOGIN = re.compile(r"/v1/projects/[^/]+/login")
_INTERNAL_ERROR = Problem("server-fault", "The server failed.", "This is a bug in ctx. Please report it, with the log.")


def _with_default_headers(scope: Scope, headers: Sequence[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """Add the default headers that a reply does not set itself. A header such as Set-Cookie may be repeated."""
    defaults = PAGE_HEADERS.items() if scope["path"].startswith("/ui") else replies.PRIVATE
    own = {name for name, _ in headers}
    return [*headers, *(header for header in defaults if header[0] not in own)]


def _messages(reply: Reply) -> tuple[Message, Message]:
    start = {"type": "http.response.start", "status": reply.status, "headers": reply.headers}
    return start, {"type": "http.response.body", "body": reply.body}


_OVERLOADED = _messages(replies.refused(replies.overloaded()))


class Middleware:
    def __init__(self, worker: Worker, app: ASGIApp) -> None:
        self._worker = worker
        self._app = app
        self._bodies = BodyReader()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        worker = self._worker
        worker.turns.arrivals += 1
        is_new = is_new_fetch_url(scope["raw_path"], scope["query_string"])
        if is_new and worker.queue.is_full:
            # This comes before the token and the URL are read, so that refusing takes little from the accepted work.
            worker.overloads += 1
            worker.metrics.answered("plan" if scope["path"].endswith("/plan") else "context", 503, 0)
            await send(_OVERLOADED[0])
            await send(_OVERLOADED[1])
            return
        request_context, start = RequestContext(scope, receive), perf_counter()
        if is_new and scope["method"] == "GET" and b"if-none-match" not in request_context.headers:
            worker.queue.admitted.add(request_context)
        worker.requests += 1
        try:
            reply = await self._answer(request_context, scope, send)
        except Refusal as refusal:
            request_context.refusal, reply = Refusal(*refusal.problems), replies.refused(refusal)
        except Exception as failure:
            log("fault", logging.ERROR, failure, route=request_context.route)
            reply = replies.refused(Refusal(_INTERNAL_ERROR))
        finally:
            worker.requests -= 1
            worker.queue.admitted.discard(request_context)
        if reply and not request_context.status:
            request_context.status = reply.status
            if scope["path"].startswith("/ui"):  # Any other reply has its default headers already.
                reply = reply._replace(headers=_with_default_headers(scope, reply.headers))
            elif request_context.expiry_header:
                reply = reply._replace(headers=[*reply.headers, request_context.expiry_header])
            for message in _messages(reply):
                await send(message)
        seconds = perf_counter() - start
        worker.metrics.answered(request_context.route, request_context.status, seconds)
        if request_context.refusal and replies.is_overloaded(request_context.refusal):
            worker.overloads += 1
        # A successful fetch is already in the audit, and logging each one would halve the throughput.
        elif request_context.status >= 400 or (request_context.actor and not request_context.selection):
            self._record(request_context, scope["method"], request_context.status, seconds)

    async def _answer(self, request_context: RequestContext, scope: Scope, send: Send) -> Reply | None:
        """Return the reply, or None if FastAPI has already sent one."""
        path, query = scope["raw_path"], scope["query_string"]
        if len(path) + len(query) > URL_BYTES:
            message = f"The URL is over the limit of {format_size(URL_BYTES)}."
            raise replies.bad_request(message, "POST the values instead.", "url-too-long")
        if scope["method"] == "GET" and (shortcut := parse_fetch_url(path, query)):
            request_context.route, fetch_request, wait = shortcut
            return await self._worker.fetches.fetch(request_context, fetch_request, wait)
        limits = await self._body_limits(request_context, scope)
        async with self._bodies.reading(request_context, *limits) if limits else nullcontext(b"") as body:
            if scope["method"] == "POST" and not query and (wanted := parse_references_post(path, body)):
                request_context.route = "references"
                return await self._worker.references.read(request_context, *wanted)
            await self._call_app(request_context, scope, body, send)
        return None

    async def _body_limits(self, request_context: RequestContext, scope: Scope) -> tuple[int, int] | None:
        """Return the body's limits in bytes and JSON nodes, or None to leave it unread, as for an anonymous caller."""
        path = scope["path"]
        if scope["method"] == "GET":
            return None
        if path == SIGN_IN or _LOGIN.fullmatch(path):
            return SIGN_IN_BYTES, BODY_NODES
        if path.startswith("/ui/"):
            is_signed_in = await has_cookie(self._worker, HTTPConnection(scope), path.split("/")[2])
            return (BODY_BYTES, BODY_NODES) if is_signed_in else None
        if within := _IN_A_PROJECT.match(path):
            request_context.continues_run = scope["method"] == "POST" and bool(_CONTINUES_RUN.fullmatch(path))
            _, caller = await self._worker.authenticator.authenticate(request_context, within[1])
            return (PUSH_BYTES, PUSH_NODES) if may(caller, EDIT) and not within[2] else (BODY_BYTES, BODY_NODES)
        return None

    async def _call_app(self, request_context: RequestContext, scope: Scope, body: bytes, send: Send) -> None:
        incoming: asyncio.Queue[Message] = asyncio.Queue()
        incoming.put_nowait({"type": "http.request", "body": body})

        async def forward(message: Message) -> None:
            # Starlette sends its own 500 before it raises. Drop that one, so that ours is sent instead.
            if message["type"] == "http.response.start" and message["status"] != 500:
                request_context.status = message["status"]
                message["headers"] = _with_default_headers(scope, message["headers"])
                if request_context.expiry_header:
                    message["headers"].append(request_context.expiry_header)
            if request_context.status:
                await send(message)

        scope["request_context"] = request_context
        try:
            await self._app(scope, incoming.get, forward)
        finally:
            request_context.route = getattr(scope.get("route"), "name", request_context.route)

    def _record(self, request_context: RequestContext, method: str, status: int, seconds: float) -> None:
        """Log the request, and count it in the audit if it was denied or its fetch failed."""
        problems = request_context.refusal.problems if request_context.refusal else []
        codes = list(dict.fromkeys(problem.code for problem in problems))
        if request_context.project and codes and status in (401, 403, 429):
            event = audit.denied(
                request_context.selection if request_context.actor else None, request_context.route, codes[0]
            )
            self._worker.audit_buffer.count(request_context.project, request_context.actor or "(unknown token)", event)
        elif (
            request_context.project
            and request_context.actor
            and request_context.selection
            and codes
            and status in (404, 422, 503)
        ):
            self._worker.audit_buffer.count(
                request_context.project,
                request_context.actor,
                audit.failed(request_context.selection, request_context.route, codes),
            )
        if status != 429:
            log(
                "request",
                logging.ERROR if status >= 500 else logging.INFO,
                method=method if method in ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE") else "other",
                route=request_context.route,
                status=status,
                milliseconds=round(seconds * 1000),
                address=request_context.address,
                project=request_context.project,
                actor=request_context.actor,
                codes=codes,
                cause=next(
                    (problem.message for problem in problems if replies.is_store_failure(problem)),
                    request_context.cause,
                ),
            )
