"""The revisions, what each did, who last changed each value, and going back behind a preview."""

from collections.abc import Hashable
from threading import Lock
from typing import Annotated

from cachetools import LRUCache
from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import BaseModel

from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Problem, Refusal
from configsvc.model.revisions import HEAD_MOVED, Authorship, Revision, RevisionSummary
from configsvc.server.web import comparison_cache
from configsvc.server.web.comparison_cache import kept
from configsvc.server.web.paging import newest
from configsvc.server.web.rendering import fingerprint, page, redirect
from configsvc.server.web.sessions import Session, Signed
from configsvc.server.web.submissions import MOVED, attempt, outcome, published_since, publishing_terms
from configsvc.store.local.permissions import EDIT, require

# What each revision in the history's list touched. One may touch the whole project, so the answers are kept.

_GROUPS_NAMED = 4

_KEPT: LRUCache[Hashable, RevisionSummary] = LRUCache(5_000)
_LOCK = Lock()


def extents(
    signed: Session, environment: str | None, group: str | None, listed: list[Revision]
) -> dict[int, RevisionSummary]:
    """By number, for revisions that the log has just given this caller under the same filter."""
    question = signed.name, signed.caller.grant._replace(roles=()), environment, group
    # After a restore, a number can mean another revision.
    keys = {revision.number: (question, revision.number, revision.digest, revision.time) for revision in listed}
    with _LOCK:
        found = {number: _KEPT[key] for number, key in keys.items() if key in _KEPT}
    if missing := keys.keys() - found.keys():
        found |= signed.project.extents(environment, group, missing, _GROUPS_NAMED)
        with _LOCK:
            _KEPT.update({keys[number]: found[number] for number in missing})
    return found


router = APIRouter(prefix="/ui/{project}")

_OTHER_SELECTION = Problem(
    "other-selection",
    "Nothing was published, because you chose another environment or group than the preview showed.",
    "This is what your choice would do.",
    warning=True,
)


class Rollback(BaseModel):
    to: str = ""
    env: str = ""
    group: str = ""
    parent: int = 0
    message: str = ""
    previewed: str = ""
    """The description of the selection that the page showed. The fields `env` and `group` may have been changed."""
    shown: str = ""
    preview: bool = False

    @property
    def description(self) -> str:
        what = " in ".join(filter(None, (self.group, self.env)))
        return f"Roll {what or 'everything'} back to revision {self.to}"


@router.get("/history")
def history(
    request: Request, signed: Signed, env: str = "", group: str = "", job: str = "", customer: str = ""
) -> Response:
    if signed.project.head() is None:
        return page(request, "unpublished.html", section="history")
    head = signed.project.opened()
    group, job, customer = _subject(head.snapshot, group.strip()), job.strip(), customer.strip()
    if group.startswith("jobs/") and not job:
        group, job = "", group.removeprefix("jobs/")
    with attempt(request) as tried:
        asked = env or None, group or None
        log = newest(request, lambda limit: signed.project.log(*asked, limit, False, job or None, customer or None))
        tried.context = {"log": log, "extents": extents(signed, *asked, [entry.revision for entry in log.rows])}
    context = {"log": None, "problems": tried.problems} | tried.context
    return page(
        request, "history.html", tried.status, head=head, env=env, group=group, job=job, customer=customer, **context
    )


@router.get("/history/{at}")
def revision(request: Request, signed: Signed, at: str) -> Response:
    store = signed.project
    found = store.revision(at)
    head = store.opened()
    new = store.opened(found.number)
    old = store.opened(found.number - 1)
    with attempt(request) as tried:
        tried.context["shown"] = comparison_cache.compared(request, old, new, None, ("Before", "After"))
    return page(
        request,
        "revision.html",
        tried.status,
        revision=found,
        change=store.changes.published_as(found.number),
        head=head.number,
        tags=[tag.name for tag in store.tags() if tag.revision == found.number],
        environments=new.snapshot.environment_names.values(),
        problems=tried.problems,
        shown=tried.context.get("shown"),
    )


@router.get("/blame/{group}")
def blame(request: Request, signed: Signed, group: str, env: str = "") -> Response:
    environments = list(signed.project.opened().snapshot.environment_names.values())
    env = env or next(iter(environments), "")
    lines = kept(signed, ("blame", env, group), lambda: signed.project.blame(env, group))
    return page(request, "blame.html", group=group, env=env, environments=environments, lines=lines)


@router.get("/rollback")
def preview_rollback(request: Request, signed: Signed, form: Annotated[Rollback, Query()]) -> Response:
    require(signed.caller, EDIT, form.env or None)
    seen = request.query_params.get("seen", "")[:9]
    return _preview(request, signed, form.model_copy(update={"parent": int(seen) if seen.isdecimal() else 0}))


@router.post("/rollback")
def rollback(request: Request, signed: Signed, form: Annotated[Rollback, Form()]) -> Response:
    require(signed.caller, EDIT, form.env or None)
    message = "" if form.message == form.previewed else form.message.strip()
    form = form.model_copy(update={"group": form.group.strip(), "message": message})
    if form.preview:
        return redirect(request, "rollback", to=form.to, env=form.env, group=form.group, message=message)
    if form.description != form.previewed:
        return _preview(request, signed, form, _OTHER_SELECTION)
    by = Authorship(signed.caller.name or "", message or form.description)
    try:
        signed.only_if(lambda: _fingerprint(signed, form) == form.shown, MOVED)
        return outcome(request, signed.project.rollback(form.to, by, form.env or None, form.group or None, form.parent))
    except Refusal as refusal:
        if refusal.problems[0].code != HEAD_MOVED:
            raise
    return _preview(request, signed, form, MOVED)


def _subject(snapshot: Snapshot, typed: str) -> str:
    """A group or a job as the log spells it. Other text stays, since it may name one that is gone."""
    known = [(name, name) for name in snapshot.group_names]
    known += [(name, f"jobs/{job}") for job in snapshot.job_names for name in (job, f"jobs/{job}")]
    alike = [(name, subject) for name, subject in known if name.casefold() == typed.casefold()]
    return min(alike, key=lambda each: each[0] != typed)[1] if alike else typed


def _fingerprint(signed: Session, form: Rollback) -> str:
    return fingerprint(form.env, form.group, publishing_terms(signed))


def _preview(request: Request, signed: Session, form: Rollback, *notices: Problem) -> Response:
    store = signed.project
    target = store.opened(form.to)
    since = published_since(signed, form.parent) if form.parent else []
    pinned = {"to": str(target.number), "parent": store.revision("head").number, "group": form.group.strip()}
    form = form.model_copy(update=pinned)
    form.shown = _fingerprint(signed, form)
    with attempt(request) as tried:
        asked = form.parent, form.to, form.env or None, form.group or None
        if preview := kept(signed, asked, lambda: store.preview_rollback(*asked)):
            tried.context = {
                "preview": preview,
                "shown": comparison_cache.effect(request, preview.diff, str(form.parent)),
            }
    context = {"preview": None, "since": since, "problems": [*notices, *tried.problems]} | tried.context
    environments = target.snapshot.environment_names.values()
    status = 409 if notices else tried.status
    return page(request, "rollback.html", status, form=form, environments=environments, **context)
