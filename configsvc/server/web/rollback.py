"""The page that previews a rollback, and the form that publishes it."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import BaseModel

from configsvc.model.problems import Problem, Refusal
from configsvc.model.revisions import HEAD_MOVED, Authorship
from configsvc.review.rollback.scope import RollbackScope
from configsvc.server.web import paged_diffs
from configsvc.server.web.rendering import fingerprint, page, redirect
from configsvc.server.web.review_cache import cached_review
from configsvc.server.web.sessions import Session, SessionFor
from configsvc.server.web.submissions import MOVED, attempt, outcome, published_since, publishing_terms
from configsvc.store.local.permissions import EDIT, require

router = APIRouter(prefix="/ui/{project}")

_OTHER_SELECTION = Problem(
    "other-selection",
    "Nothing was published, because the environment, group, job or customer differs from the one in the preview.",
    "This is what your choice would do.",
    warning=True,
)


class Rollback(BaseModel):
    to: str = ""
    env: str = ""
    group: str = ""
    job: str = ""
    customer: str = ""
    parent: int = 0
    message: str = ""
    previewed: str = ""
    """The description of the selection that was previewed. The user may have changed it since."""
    shown: str = ""
    preview: bool = False

    @property
    def scope(self) -> RollbackScope:
        return RollbackScope(
            self.env or None, *(name.strip() or None for name in (self.group, self.job, self.customer))
        )

    @property
    def description(self) -> str:
        return f"Roll {self.scope.label or 'everything'} back to revision {self.to}"


@router.get("/rollback")
def preview_rollback(request: Request, session: SessionFor, form: Annotated[Rollback, Query()]) -> Response:
    require(session.caller, EDIT, form.env or None)
    seen = request.query_params.get("seen", "")[:9]
    return _preview(request, session, form.model_copy(update={"parent": int(seen) if seen.isdecimal() else 0}))


@router.post("/rollback")
def rollback(request: Request, session: SessionFor, form: Annotated[Rollback, Form()]) -> Response:
    require(session.caller, EDIT, form.env or None)
    message = "" if form.message == form.previewed else form.message.strip()
    form = form.model_copy(update={"group": form.group.strip(), "message": message})
    if form.preview:
        chosen = form.model_dump(include={"to", "env", "group", "job", "customer", "message"})
        return redirect(request, "rollback", **chosen)
    if form.description != form.previewed:
        return _preview(request, session, form, _OTHER_SELECTION)
    by = Authorship(session.caller.name or "", message or form.description)
    try:
        session.only_if(lambda: _fingerprint(session, form) == form.shown, MOVED)
        return outcome(request, session.project.rollback(form.to, by, *form.scope, parent=form.parent))
    except Refusal as refusal:
        if refusal.problems[0].code != HEAD_MOVED:
            raise
    return _preview(request, session, form, MOVED)


def _fingerprint(session: Session, form: Rollback) -> str:
    return fingerprint(*form.scope, publishing_terms(session))


def _preview(request: Request, session: Session, form: Rollback, *notices: Problem) -> Response:
    store = session.project
    target = store.open_revision(form.to)
    since = published_since(session, form.parent) if form.parent else []
    pinned = {"to": str(target.number), "parent": store.revision("head").number, "group": form.group.strip()}
    form = form.model_copy(update=pinned)
    form.shown = _fingerprint(session, form)
    with attempt(request) as result:
        requested = form.parent, form.to, *form.scope
        if preview := cached_review(session, requested, lambda: store.preview_rollback(*requested)):
            result.context = {
                "preview": preview,
                "shown": paged_diffs.effect(request, preview.diff, str(form.parent)),
            }
    context = {"preview": None, "since": since, "problems": [*notices, *result.problems]} | result.context
    environments = target.snapshot.environment_names.values()
    status = 409 if notices else result.status
    return page(request, "rollback.html", status, form=form, environments=environments, **context)
