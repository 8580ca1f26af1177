"""Where a page goes after a change, and how it stays when what was asked for is refused."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from starlette.datastructures import URL, Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from configsvc.db.submissions import AlreadySubmitted, Submission
from configsvc.model.problems import Problem, Refusal
from configsvc.model.revisions import HEAD_MOVED, Published, Revision
from configsvc.server.http import replies
from configsvc.server.web.rendering import error_page, page, redirect
from configsvc.server.web.sessions import Session

MOVED = Problem(
    HEAD_MOVED,
    "Nothing was published, because the preview was out of date.",
    "This is what it would do now.",
    warning=True,
)

_REVISIONS_NAMED = 10


@dataclass
class Attempt:
    status: int = 200
    problems: list[Problem] = field(default_factory=list)
    context: dict[str, Any] = field(default_factory=dict)
    """What was found, for the template."""


@contextmanager
def attempt(request: Request) -> Iterator[Attempt]:
    """Keeps a refusal, so that the page can show it beside the form that led to it."""
    tried = Attempt()
    try:
        yield tried
    except Refusal as refusal:
        request.scope["visit"].refusal = refusal
        tried.status, tried.problems = replies.status_of(refusal), replies.public_problems(refusal)


def publishing_terms(signed: Session) -> tuple[object, ...]:
    """Returns what decides, besides the head, whether a change waits for approval and which requests it replaces."""
    changes = signed.project.changes
    return changes.protections(), changes.own()


def published_since(signed: Session, number: int) -> list[Revision]:
    """Returns the latest revisions after this one that the caller may see."""
    log = signed.project.log(None, None, _REVISIONS_NAMED, with_versions=False)
    return [entry.revision for entry in log if entry.revision.number > number]


def outcome(request: Request, published: Published) -> Response:
    if published.request:
        return redirect(request, "changes", published.request.id, replaced=published.replaced or None)
    if published.is_new:
        return redirect(
            request, "history", published.revision.number, done="published", replaced=published.replaced or None
        )
    return redirect(request, "history", done="nothing")


# Answer a form that is submitted again, as by a double click, with the result of its first submission.
# A route needs no code for this. It runs for the repeat too, but the store lets it change nothing, and its answer is
# replaced. A route whose result is on no other page answers the repeat itself, and sets `state.answers_repeat`.

_POLL_SECONDS = 0.05
_NO_ANSWER = Problem(
    "already-submitted",
    "This form was carried out when it was first sent, and was not carried out again.",
    "The first answer is not available. History, Changes and Audit show what it did.",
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
                with suppress(Refusal):  # The change is made, and this answer says so even if it cannot be recorded.
                    await run_in_threadpool(submission.finish, location)
        # A repeat may also have been refused before it tried to write, because the first had changed what it read.
        is_answered = not submission or submission.has_acted or getattr(request.state, "answers_repeat", False)
        if submission and not is_answered and (first := await _first_answer(request, submission)):
            await first(scope, receive, send)
            return
        for message in answer:
            await send(message)


async def _first_answer(request: Request, submission: Submission) -> Response | None:
    """Returns None if no request has carried out the submission."""
    deadline = monotonic() + request.app.state.worker.site.settings.timeout
    try:
        while (found := await run_in_threadpool(submission.outcome)) and found.location is None:
            if monotonic() > deadline:
                break
            await asyncio.sleep(_POLL_SECONDS)
    except Refusal as refusal:
        request.scope["visit"].refusal = refusal
        return error_page(request, refusal)
    if not found:
        return None
    request.scope["visit"].refusal = None
    if not found.location:
        return page(request, "error.html", 409, code=409, headline="This was done already", problems=[_NO_ANSWER])
    address = URL(found.location)
    return RedirectResponse(address.replace(query=f"{address.query}&repeated=true".lstrip("&")), 303)
