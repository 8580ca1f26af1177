"""The pages that list and review change requests, and the forms that approve, reject and comment on them.

An approval applies only to the effect that its page showed.
"""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Form, Path, Request, Response

from configsvc.model.change_requests import MAX_COMMENT_LENGTH, MAX_REQUEST_ID, OPEN, STATES, ChangeRequest
from configsvc.model.diff import Diff
from configsvc.model.problems import Problem, Refusal, errors
from configsvc.review.diff.outline import with_environments_first
from configsvc.server.http import replies
from configsvc.server.web import paged_diffs
from configsvc.server.web.paging import newest
from configsvc.server.web.rendering import page, redirect
from configsvc.server.web.review_cache import cached_review
from configsvc.server.web.sessions import Session, SessionFor
from configsvc.server.web.submissions import Attempt, attempt
from configsvc.store.local.permissions import APPROVE, COMMENT, may, require

router = APIRouter(prefix="/ui/{project}/changes")

Id = Annotated[int, Path(ge=1, le=MAX_REQUEST_ID)]
Text = Annotated[str, Form()]

_NOT_AS_SHOWN = Problem(
    "out-of-date",
    "The request has changed since you opened its page, so nothing was approved.",
    "This is its current state.",
)


@router.get("")
def changes(request: Request, session: SessionFor, state: str = OPEN) -> Response:
    store = session.project.changes
    found = newest(request, lambda limit: store.list(None if state == "all" else state, limit))
    return page(
        request, "change_requests.html", found=found, state=state, states=STATES, protections=store.protections()
    )


@router.get("/{id}")
def change(request: Request, session: SessionFor, id: Id) -> Response:
    return _page(request, session, id, Attempt())


@router.post("/{id}/approve")
def approve(
    request: Request,
    session: SessionFor,
    id: Id,
    effect: Text = "",
    publishes: Annotated[bool, Form()] = False,
    text: Text = "",
) -> Response:
    """Approve a request. `publishes` is whether the button said that this approval would publish the change."""

    def is_as_shown() -> bool:
        found = _reviewed(session, id)
        return found.state == OPEN and found.would_publish == publishes

    def decide(by: str) -> None:
        require(session.caller, APPROVE)
        session.only_if(is_as_shown, _NOT_AS_SHOWN)
        session.project.changes.approve(id, effect, by)
        if not session.submission.has_acted:  # Someone else's approval has just published it.
            raise Refusal(_NOT_AS_SHOWN)

    return _decide(request, session, id, "approved", decide, text)


@router.post("/{id}/reject")
def reject(request: Request, session: SessionFor, id: Id, reason: Text = "", text: Text = "") -> Response:
    session.unconditionally()  # The store refuses a request that is closed.
    line = " ".join(reason.split())
    return _decide(
        request, session, id, "closed", lambda by: session.project.changes.reject(id, line, by), text, reason
    )


@router.post("/{id}/comment")
def comment(request: Request, session: SessionFor, id: Id, text: Text = "") -> Response:
    session.unconditionally()
    with attempt(request) as result:
        session.project.changes.comment(id, text.replace("\r\n", "\n"), session.caller.name or "")
    result.context["text"] = text
    return _respond(request, session, id, result, "commented")


def _decide(
    request: Request, session: Session, id: int, done: str, decide: Callable[[str], object], text: str, reason: str = ""
) -> Response:
    """Approve or reject, and save any typed comment. If the decision is refused, the comment stays in its box."""
    text, name = text.replace("\r\n", "\n"), session.caller.name or ""
    with attempt(request) as result:
        if len(text) > MAX_COMMENT_LENGTH:
            raise replies.bad_request(f"A comment is limited to {MAX_COMMENT_LENGTH} characters.", "Shorten it.")
        decide(name)
        if text.strip():
            session.project.changes.comment(id, text, name)
    result.context |= {"text": text, "reason": reason}
    return _respond(request, session, id, result, done)


def _respond(request: Request, session: Session, id: int, result: Attempt, done: str) -> Response:
    return _page(request, session, id, result) if result.problems else redirect(request, "changes", id, done=done)


def _page(request: Request, session: Session, id: int, result: Attempt) -> Response:
    found, caller = _reviewed(session, id), session.caller
    is_among = session.project.changes.is_caller_among
    is_open, is_own = found.state == OPEN, is_among(found.authors)
    needs_their_approval = not is_among(found.approved_by) or len(found.approved_by) >= found.required
    may_comment = may(caller, COMMENT)
    made = _original_diff(session, id) if is_open and errors(found.problems) else None
    return page(
        request,
        "change_request.html",
        result.status,
        change=found,
        shown=paged_diffs.effect(
            request, with_environments_first(found.environments, found.diff), (found.effect or "")[:32]
        ),
        publishes=found.would_publish,
        made=made and paged_diffs.effect(request, with_environments_first(found.environments, made)),
        problems=result.problems,
        text=result.context.get("text", ""),
        reason=result.context.get("reason", ""),
        longest=MAX_COMMENT_LENGTH,
        is_own=is_own,
        may_comment=may_comment,
        may_approve=is_open and found.effect and may(caller, APPROVE) and not is_own and needs_their_approval,
        may_reject=is_open and (may(caller, APPROVE) or (may_comment and found.author == caller.name)),
    )


def _original_diff(session: Session, id: int) -> Diff | None:
    """Return the request's diff against the revision that it was made on, or None if the caller cannot review that."""
    try:
        return cached_review(session, ("as made", id), lambda: session.project.changes.get_on_parent(id)).diff
    except Refusal:
        return None


def _reviewed(session: Session, id: int) -> ChangeRequest:
    """Return the request with its review. The review is cached, and a new comment does not invalidate it."""
    store = session.project.changes
    brief = store.get_summary(id)
    return cached_review(session, repr(brief._replace(comments=())), lambda: store.get(id))._replace(
        comments=brief.comments
    )
