"""Answer a form that is submitted again, as by a double click, with the result of its first submission.

A route needs no code for this. It runs for the repeat too, but the store lets it change nothing, and its response is
replaced. A route whose result is on no other page answers the repeat itself, and sets `state.answers_repeat`.
"""

import asyncio
from contextlib import suppress
from time import monotonic

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from starlette.datastructures import URL, Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from configsvc.db.submissions import AlreadySubmitted, Submission
from configsvc.model.problems import Problem, Refusal
from configsvc.server.web.rendering import error_page, page

_POLL_SECONDS = 0.05
_NO_ANSWER = Problem(
    "already-submitted",
    "This form was applied when it was first sent, and was not applied again.",
    "The first response is not available. History, Changes and Audit show what it did.",
    warning=True,
)


class AnswerRepeats:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] == "GET" or not scope["path"].startswith("/ui/"):
            await self._app(scope, receive, send)
            return
        request, answer = Request(scope), list[Message]()

        async def hold(message: Message) -> None:
            answer.append(message)

        try:
            with suppress(AlreadySubmitted):
                await self._app(scope, receive, hold)
        finally:
            submission: Submission | None = getattr(request.state, "submission", None)
            if submission and submission.has_acted:
                location = Headers(raw=answer[0]["headers"]).get("location", "") if answer else ""
                with suppress(Refusal):  # The change was made, so send this response even if it cannot be recorded.
                    await run_in_threadpool(submission.finish, location)
        # A repeat may also be refused before it tries to write, because the first one changed what it reads.
        is_answered = not submission or submission.has_acted or getattr(request.state, "answers_repeat", False)
        if submission and not is_answered and (first := await _first_response(request, submission)):
            await first(scope, receive, send)
            return
        for message in answer:
            await send(message)


async def _first_response(request: Request, submission: Submission) -> Response | None:
    """Return the response to the form's first submission, or None if no request has applied the form."""
    deadline = monotonic() + request.app.state.worker.config.settings.timeout
    try:
        while (found := await run_in_threadpool(submission.outcome)) and found.location is None:
            if monotonic() > deadline:
                break
            await asyncio.sleep(_POLL_SECONDS)
    except Refusal as refusal:
        request.scope["request_context"].refusal = refusal
        return error_page(request, refusal)
    if not found:
        return None
    request.scope["request_context"].refusal = None
    if not found.location:
        return page(request, "error.html", 409, code=409, headline="This was done already", problems=[_NO_ANSWER])
    address = URL(found.location)
    return RedirectResponse(address.replace(query=f"{address.query}&repeated=true".lstrip("&")), 303)
