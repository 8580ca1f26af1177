"""What every request passes, as plain ASGI: the limits, and afterwards its trace in the metrics, log and audit.

The usual fetches are answered from here, since FastAPI would cost several times what they do.
"""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from time import perf_counter

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from configsvc.model.limits import spelled
from configsvc.model.problems import Problem, Refusal
from configsvc.server import audit
from configsvc.server.auth.tokens import RequestContext
from configsvc.server.fetch.parameters import plain_fetch
from configsvc.server.http import replies
from configsvc.server.http.browser_security import PAGE_HEADERS, SIGN_IN
from configsvc.server.http.replies import Reply
from configsvc.server.logs import log
from configsvc.server.settings import (
    BODY_BYTES,
    BODY_NODES,
    BODY_SECONDS,
    PUSH_BYTES,
    PUSH_NODES,
    SIGN_IN_BYTES,
    URL_BYTES,
)
from configsvc.server.web.sessions import has_cookie
from configsvc.server.worker import Worker
from configsvc.store.local.permissions import EDIT, may

# Read a request's body within the limits of size, time and JSON values, before anything parses it.


class BodyReader:
    def __init__(self) -> None:
        self._large = asyncio.Lock()
        """A body costs several times its size until it is answered, so those past the usual limit take turns."""

    @asynccontextmanager
    async def reading(self, visit: RequestContext, most_bytes: int, most_nodes: int) -> AsyncIterator[bytes]:
        if int(visit.headers.get(b"content-length", 0)) > most_bytes:
            raise replies.too_large(most_bytes)
        async with AsyncExitStack() as turn:
            try:
                async with asyncio.timeout(BODY_SECONDS) as timeout:
                    body = await self._received(visit, most_bytes, turn, timeout)
            except TimeoutError:
                message = f"The body took over {BODY_SECONDS} s."
                raise replies.bad_request(message, "Send it again.", "slow-request") from None
            if len(body) > most_nodes and await asyncio.to_thread(_has_more_nodes, body, most_nodes):
                message = f"The body is over the limit of {most_nodes:,} JSON keys and values."
                raise replies.bad_request(message, "Send less.", "body-too-large")
            yield body

    async def _received(
        self, visit: RequestContext, limit: int, turn: AsyncExitStack, timeout: asyncio.Timeout
    ) -> bytes:
        body, more = bytearray(), True
        while more:
            message = await visit.receive()
            if message["type"] != "http.request":
                raise replies.bad_request("The body was cut short.", "Send it again.")
            before, more = len(body), message.get("more_body", False)
            body += message.get("body", b"")
            if len(body) > limit:
                raise replies.too_large(limit)
            if before <= BODY_BYTES < len(body):
                timeout.reschedule(None)  # The wait for its turn is not the sender's slowness.
                await turn.enter_async_context(self._large)
                timeout.reschedule(asyncio.get_running_loop().time() + BODY_SECONDS)
        return bytes(body)


def _has_more_nodes(body: bytes, most: int) -> bool:
    """Each key and value but the first follows one of these marks, outside the strings."""
    if _marks(body) < most:
        return False
    pieces = body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 2 * most + 1)
    return len(pieces) > 2 * most + 1 or _marks(b"".join(pieces[::2])) >= most


def _marks(text: bytes) -> int:
    return sum(map(text.count, (b",", b":", b"[", b"{")))


_IN_A_PROJECT = re.compile(r"/v1/projects/([^/]+)/(environments/)?")
_FAULT = Problem("server-fault", "The server failed.", "This is a fault in ctx: please report it, with its log.")


def _completed(scope: Scope, headers: Sequence[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """A reply's own headers win, and one such as Set-Cookie may recur."""
    usual = PAGE_HEADERS.items() if scope["path"].startswith("/ui") else replies.PRIVATE
    own = {name for name, _ in headers}
    return [*headers, *(header for header in usual if header[0] not in own)]


class Middleware:
    def __init__(self, worker: Worker, app: ASGIApp) -> None:
        self._worker = worker
        self._app = app
        self._bodies = BodyReader()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        worker, visit, start = self._worker, RequestContext(scope, receive), perf_counter()
        worker.requests += 1
        try:
            reply = await self._answer(visit, scope, send)
        except Refusal as refusal:
            visit.refusal, reply = Refusal(*refusal.problems), replies.refused(refusal)
        except Exception as failure:
            log("fault", logging.ERROR, failure, route=visit.route)
            reply = replies.refused(Refusal(_FAULT))
        finally:
            worker.requests -= 1
        if reply and not visit.status:
            visit.status = reply.status
            await send(
                {"type": "http.response.start", "status": reply.status, "headers": _completed(scope, reply.headers)}
            )
            await send({"type": "http.response.body", "body": reply.body})
        seconds = perf_counter() - start
        worker.metrics.answered(visit.route, visit.status, seconds)
        # A fetch that went well is in the audit, and a line for each would halve the rate.
        if visit.status >= 400 or (visit.actor and not visit.selection):
            self._record(visit, scope["method"], visit.status, seconds)

    async def _answer(self, visit: RequestContext, scope: Scope, send: Send) -> Reply | None:
        """None if the app has sent it."""
        path, query = scope["raw_path"], scope["query_string"]
        if len(path) + len(query) > URL_BYTES:
            message = f"The URL is over the limit of {spelled(URL_BYTES)}."
            raise replies.bad_request(message, "POST the values instead.", "url-too-long")
        if scope["method"] == "GET" and (shortcut := plain_fetch(path, query)):
            visit.route, ask, wait = shortcut
            return await self._worker.fetches.fetch(visit, ask, wait)
        limits = await self._body_limits(visit, scope)
        async with self._bodies.reading(visit, *limits) if limits else nullcontext(b"") as body:
            await self._through_the_app(visit, scope, body, send)
        return None

    async def _body_limits(self, visit: RequestContext, scope: Scope) -> tuple[int, int] | None:
        """In bytes and in JSON nodes. None leaves it unread, as is every body of one who has not shown a token."""
        path = scope["path"]
        if scope["method"] == "GET":
            return None
        if path == SIGN_IN:
            return SIGN_IN_BYTES, BODY_NODES
        if path.startswith("/ui/"):
            is_signed_in = await has_cookie(self._worker, HTTPConnection(scope), path.split("/")[2])
            return (BODY_BYTES, BODY_NODES) if is_signed_in else None
        if within := _IN_A_PROJECT.match(path):
            _, caller = await self._worker.gate.admit(visit, within[1])
            return (PUSH_BYTES, PUSH_NODES) if may(caller, EDIT) and not within[2] else (BODY_BYTES, BODY_NODES)
        return None

    async def _through_the_app(self, visit: RequestContext, scope: Scope, body: bytes, send: Send) -> None:
        incoming: asyncio.Queue[Message] = asyncio.Queue()
        incoming.put_nowait({"type": "http.request", "body": body})

        async def pass_on(message: Message) -> None:
            # Starlette sends a 500 of its own before it raises. That one is held back for ours.
            if message["type"] == "http.response.start" and message["status"] != 500:
                visit.status = message["status"]
                message["headers"] = _completed(scope, message["headers"])
            if visit.status:
                await send(message)

        scope["visit"] = visit
        try:
            await self._app(scope, incoming.get, pass_on)
        finally:
            visit.route = getattr(scope.get("route"), "name", visit.route)

    def _record(self, visit: RequestContext, method: str, status: int, seconds: float) -> None:
        problems = visit.refusal.problems if visit.refusal else []
        codes = list(dict.fromkeys(problem.code for problem in problems))
        if visit.project and codes and status in (401, 403, 429):
            event = audit.denied(visit.selection if visit.actor else None, visit.route, codes[0])
            self._worker.ledger.count(visit.project, visit.actor or "(unknown token)", event)
        elif visit.project and visit.actor and visit.selection and codes and status in (404, 422, 503):
            self._worker.ledger.count(visit.project, visit.actor, audit.failed(visit.selection, visit.route, codes))
        if status != 429:
            log(
                "request",
                logging.ERROR if status >= 500 else logging.INFO,
                method=method if method in ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE") else "other",
                route=visit.route,
                status=status,
                milliseconds=round(seconds * 1000),
                address=visit.address,
                project=visit.project,
                actor=visit.actor,
                codes=codes,
                cause=next((problem.message for problem in problems if replies.is_store_failure(problem)), None),
            )
