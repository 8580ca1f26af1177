"""The pages that list and review change requests, and the forms that approve, reject and comment on them.

An approval applies only to the effect that its page showed.
"""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Form, Path, Request, Response

from configsvc.model.change_requests import LAST_REQUEST, LONGEST_COMMENT, OPEN, STATES, ChangeRequest
from configsvc.model.diff import Diff
from configsvc.model.problems import Problem, Refusal, errors
from configsvc.review.diff.outline import led_by
from configsvc.server.http import replies
from configsvc.server.web import comparison_cache
from configsvc.server.web.comparison_cache import kept
from configsvc.server.web.paging import newest
from configsvc.server.web.rendering import page, redirect
from configsvc.server.web.sessions import Session, Signed
from configsvc.server.web.submissions import Attempt, attempt
from configsvc.store.local.permissions import APPROVE, COMMENT, may, require

router = APIRouter(prefix="/ui/{project}/changes")

Id = Annotated[int, Path(ge=1, le=LAST_REQUEST)]
Text = Annotated[str, Form()]

_NOT_AS_SHOWN = Problem(
    "out-of-date",
    "The request has changed since you opened its page, so nothing was approved.",
    "This is its current state.",
)


@router.get("")
def changes(request: Request, signed: Signed, state: str = OPEN) -> Response:
    store = signed.project.changes
    found = newest(request, lambda limit: store.list(None if state == "all" else state, limit))
    return page(request, "changes.html", found=found, state=state, states=STATES, protections=store.protections())


@router.get("/{id}")
def change(request: Request, signed: Signed, id: Id) -> Response:
    return _page(request, signed, id, Attempt())


@router.post("/{id}/approve")
def approve(
    request: Request,
    signed: Signed,
    id: Id,
    effect: Text = "",
    publishes: Annotated[bool, Form()] = False,
    text: Text = "",
) -> Response:
    """Approve a request. `publishes` is whether the button said that this approval would publish the change."""

    def is_as_shown() -> bool:
        found = _reviewed(signed, id)
        return found.state == OPEN and found.would_publish == publishes

    def decide(by: str) -> None:
        require(signed.caller, APPROVE)
        signed.only_if(is_as_shown, _NOT_AS_SHOWN)
        signed.project.changes.approve(id, effect, by)
        if not signed.submission.has_acted:  # Someone else's approval has just published it.
            raise Refusal(_NOT_AS_SHOWN)

    return _decide(request, signed, id, "approved", decide, text)


@router.post("/{id}/reject")
def reject(request: Request, signed: Signed, id: Id, reason: Text = "", text: Text = "") -> Response:
    signed.unconditionally()  # The store refuses a request that is closed.
    line = " ".join(reason.split())
    return _decide(request, signed, id, "closed", lambda by: signed.project.changes.reject(id, line, by), text, reason)


@router.post("/{id}/comment")
def comment(request: Request, signed: Signed, id: Id, text: Text = "") -> Response:
    signed.unconditionally()
    with attempt(request) as tried:
        signed.project.changes.comment(id, text.replace("\r\n", "\n"), signed.caller.name or "")
    tried.context["text"] = text
    return _respond(request, signed, id, tried, "commented")


def _decide(
    request: Request, signed: Session, id: int, done: str, decide: Callable[[str], object], text: str, reason: str = ""
) -> Response:
    """Approve or reject, and save any typed comment. If the decision is refused, the comment stays in its box."""
    text, name = text.replace("\r\n", "\n"), signed.caller.name or ""
    with attempt(request) as tried:
        if len(text) > LONGEST_COMMENT:
            raise replies.bad_request(f"A comment is limited to {LONGEST_COMMENT} characters.", "Shorten it.")
        decide(name)
        if text.strip():
            signed.project.changes.comment(id, text, name)
    tried.context |= {"text": text, "reason": reason}
    return _respond(request, signed, id, tried, done)


def _respond(request: Request, signed: Session, id: int, tried: Attempt, done: str) -> Response:
    return _page(request, signed, id, tried) if tried.problems else redirect(request, "changes", id, done=done)


def _page(request: Request, signed: Session, id: int, tried: Attempt) -> Response:
    found, caller = _reviewed(signed, id), signed.caller
    is_among = signed.project.changes.is_caller_among
    is_open, is_own = found.state == OPEN, is_among(found.authors)
    needs_their_approval = not is_among(found.approved_by) or len(found.approved_by) >= found.required
    may_comment = may(caller, COMMENT)
    made = _original_diff(signed, id) if is_open and errors(found.problems) else None
    return page(
        request,
        "change.html",
        tried.status,
        change=found,
        shown=comparison_cache.effect(request, led_by(found.environments, found.diff), (found.effect or "")[:32]),
        publishes=found.would_publish,
        made=made and comparison_cache.effect(request, led_by(found.environments, made)),
        problems=tried.problems,
        text=tried.context.get("text", ""),
        reason=tried.context.get("reason", ""),
        longest=LONGEST_COMMENT,
        is_own=is_own,
        may_comment=may_comment,
        may_approve=is_open and found.effect and may(caller, APPROVE) and not is_own and needs_their_approval,
        may_reject=is_open and (may(caller, APPROVE) or (may_comment and found.author == caller.name)),
    )


def _original_diff(signed: Session, id: int) -> Diff | None:
    """Return the request's diff against the revision that it was made on, or None if the caller cannot review that."""
    try:
        return kept(signed, ("as made", id), lambda: signed.project.changes.as_made(id)).diff
    except Refusal:
        return None


def _reviewed(signed: Session, id: int) -> ChangeRequest:
    """Return the request with its review. The review is cached, and a new comment does not invalidate it."""
    store = signed.project.changes
    brief = store.brief(id)
    return kept(signed, repr(brief._replace(comments=())), lambda: store.get(id))._replace(comments=brief.comments)
