"""Change requests, and their review. An approval carries the effect that its page showed."""

from typing import Annotated

from fastapi import APIRouter, Form, Path, Request, Response

from configsvc.model.requests import LAST_REQUEST, LONGEST_COMMENT, OPEN, STATES, ChangeRequest
from configsvc.server.web import differences
from configsvc.server.web.outcomes import Attempt, attempt
from configsvc.server.web.paging import newest
from configsvc.server.web.rendering import page, redirect
from configsvc.server.web.reviews import kept
from configsvc.server.web.sessions import Session, Signed
from configsvc.service.people import is_same_person
from configsvc.service.permissions import APPROVE, COMMENT, may

router = APIRouter(prefix="/ui/{project}/changes")

Id = Annotated[int, Path(ge=1, le=LAST_REQUEST)]
Text = Annotated[str, Form()]


@router.get("")
def changes(request: Request, signed: Signed, state: str = OPEN) -> Response:
    store = signed.project.changes
    found = newest(request, lambda limit: store.list(None if state == "all" else state, limit))
    return page(request, "changes.html", found=found, state=state, states=STATES, protections=store.protections())


@router.get("/{id}")
def change(request: Request, signed: Signed, id: Id) -> Response:
    return _page(request, signed, id, Attempt())


@router.post("/{id}/approve")
def approve(request: Request, signed: Signed, id: Id, effect: Text = "") -> Response:
    with attempt(request) as tried:
        signed.project.changes.approve(id, effect, signed.caller.name or "")
    if any(problem.code == "effect-changed" for problem in tried.problems):
        tried.problems = [problem._replace(hint="This is what it would do now.") for problem in tried.problems]
    return _after(request, signed, id, tried)


@router.post("/{id}/reject")
def reject(request: Request, signed: Signed, id: Id, reason: Text = "") -> Response:
    with attempt(request) as tried:
        signed.project.changes.reject(id, reason.strip(), signed.caller.name or "")
    return _after(request, signed, id, tried)


@router.post("/{id}/comment")
def comment(request: Request, signed: Signed, id: Id, text: Text = "") -> Response:
    with attempt(request) as tried:
        signed.project.changes.comment(id, text.replace("\r\n", "\n"), signed.caller.name or "")
    tried.context["text"] = text
    return _after(request, signed, id, tried)


def _after(request: Request, signed: Session, id: int, tried: Attempt) -> Response:
    return _page(request, signed, id, tried) if tried.problems else redirect(request, "changes", id)


def _page(request: Request, signed: Session, id: int, tried: Attempt) -> Response:
    found, caller = _reviewed(signed, id), signed.caller

    def is_among(*names: str | None) -> bool:
        return any(name and is_same_person(caller.name or "", name) for name in names)

    is_open, is_own = found.state == OPEN, is_among(found.author, found.git_author)
    is_awaited = not is_among(*found.approved_by) or len(found.approved_by) >= found.required
    may_comment = may(caller, COMMENT)
    return page(
        request,
        "change.html",
        tried.status,
        change=found,
        shown=differences.effect(request, found.diff),
        problems=tried.problems,
        text=tried.context.get("text", ""),
        longest=LONGEST_COMMENT,
        is_own=is_own,
        may_comment=may_comment,
        may_approve=is_open and found.effect and may(caller, APPROVE) and not is_own and is_awaited,
        may_reject=is_open and (may(caller, APPROVE) or (may_comment and found.author == caller.name)),
    )


def _reviewed(signed: Session, id: int) -> ChangeRequest:
    """A comment alters nothing else, so it costs no new review."""
    store = signed.project.changes
    brief = store.brief(id)
    return kept(signed, repr(brief._replace(comments=())), lambda: store.get(id))._replace(comments=brief.comments)
