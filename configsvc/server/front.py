"""What every request passes, as plain ASGI: the limits, and afterwards its trace in the metrics, log and audit."""

import asyncio
import logging
import re
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from configsvc.model.limits import spelled
from configsvc.model.problems import Problem, Refusal
from configsvc.server import ledger, replies
from configsvc.server.logs import log
from configsvc.server.replies import Reply
from configsvc.server.settings import BODY_BYTES, BODY_SECONDS, PUSH_BYTES, URL_BYTES
from configsvc.server.visits import Visit
from configsvc.server.worker import Worker
from configsvc.service.permissions import EDIT, may

_IN_A_PROJECT = re.compile(r"/v1/projects/([^/]+)/(environments/)?")
_FAULT = Problem("server-fault", "The server failed.", "This is a fault in ctx: please report it, with its log.")


class Front:
    def __init__(self, worker: Worker, app: ASGIApp) -> None:
        self._worker = worker
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        worker, visit, start = self._worker, Visit(scope), perf_counter()
        worker.requests += 1
        try:
            try:
                reply = await self._answer(visit, scope, receive)
            except Refusal as refusal:
                visit.refusal, reply = Refusal(*refusal.problems), replies.refused(refusal)
            except Exception as failure:
                log("fault", logging.ERROR, failure, route=visit.route)
                reply = replies.refused(Refusal(_FAULT))
            seconds = perf_counter() - start
            worker.metrics.answered(visit.route, reply.status, seconds)
            if reply.status >= 400 or (visit.actor and not visit.selection):
                self._record(visit, scope["method"], reply.status, seconds)
            await send({"type": "http.response.start", "status": reply.status, "headers": reply.headers})
            await send({"type": "http.response.body", "body": reply.body})
        finally:
            worker.requests -= 1

    async def _answer(self, visit: Visit, scope: Scope, receive: Receive) -> Reply:
        path, query = scope["raw_path"], scope["query_string"]
        if len(path) + len(query) > URL_BYTES:
            message = f"The URL is over the limit of {spelled(URL_BYTES)}."
            raise replies.bad_request(message, "POST the values instead.", "url-too-long")
        body = b""
        # Nobody's body is read before they have shown a token.
        if scope["method"] not in ("GET", "HEAD") and (within := _IN_A_PROJECT.match(scope["path"])):
            _, caller = await self._worker.gate.admit(visit, within[1])
            body = await _body(visit, receive, PUSH_BYTES if may(caller, EDIT) and not within[2] else BODY_BYTES)
        return await self._through_the_app(visit, scope, body)

    async def _through_the_app(self, visit: Visit, scope: Scope, body: bytes) -> Reply:
        """The reply is held until it is whole, so that a failure midway is an error and not half an answer."""
        sent: list[Message] = []
        incoming: asyncio.Queue[Message] = asyncio.Queue()
        incoming.put_nowait({"type": "http.request", "body": body})

        async def keep(message: Message) -> None:
            sent.append(message)

        scope["visit"] = visit
        try:
            await self._app(scope, incoming.get, keep)
        finally:
            visit.route = getattr(scope.get("route"), "name", visit.route)
        headers = dict(replies.PRIVATE) | dict(sent[0]["headers"])
        return Reply(sent[0]["status"], list(headers.items()), b"".join(part.get("body", b"") for part in sent[1:]))

    def _record(self, visit: Visit, method: str, status: int, seconds: float) -> None:
        problems = visit.refusal.problems if visit.refusal else []
        codes = list(dict.fromkeys(problem.code for problem in problems))
        if visit.project and codes and status in (401, 403, 429):
            event = ledger.denied(visit.selection if visit.actor else None, visit.route, codes[0])
            self._worker.ledger.count(visit.project, visit.actor or "(unknown token)", event)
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
                **{"cause": problem.message for problem in problems if replies.is_store_failure(problem)},
            )


async def _body(visit: Visit, receive: Receive, limit: int) -> bytes:
    if int(visit.headers.get(b"content-length", 0)) > limit:
        raise replies.too_large(limit)
    body, more = bytearray(), True
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while more:
                message = await receive()
                if message["type"] != "http.request":
                    raise replies.bad_request("The body was cut short.", "Send it again.")
                body += message.get("body", b"")
                more = message.get("more_body", False)
                if len(body) > limit:
                    raise replies.too_large(limit)
    except TimeoutError:
        raise replies.bad_request(f"The body took over {BODY_SECONDS} s.", "Send it again.", "slow-request") from None
    return bytes(body)
