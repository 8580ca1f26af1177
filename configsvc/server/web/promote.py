"""The page that previews a promotion between environments, and the form that publishes it.

A promotion is pushed onto the revision that its preview read, so it publishes what was previewed or nothing.
"""

from collections import defaultdict
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from pydantic import BaseModel

from configsvc.commands import promote as promotion
from configsvc.model.problems import Refusal
from configsvc.model.revisions import HEAD_MOVED, Authorship
from configsvc.review.diff.sides import Who
from configsvc.review.promote import REASONS
from configsvc.server.http import replies
from configsvc.server.web import paged_diffs
from configsvc.server.web.compare import matching_groups
from configsvc.server.web.rendering import fingerprint, page
from configsvc.server.web.review_cache import cached_review
from configsvc.server.web.sessions import Session, SessionFor
from configsvc.server.web.submissions import MOVED, attempt, outcome, published_since, publishing_terms
from configsvc.store.local.permissions import EDIT, VIEW, require
from configsvc.store.local.snapshot_cache import RevisionSnapshot

router = APIRouter(prefix="/ui/{project}")


class Promotion(BaseModel):
    old: str = ""
    old_at: str = ""
    """The source's revision. If empty, it is the revision that the promotion is pushed onto."""
    new: str = ""
    names: list[str] = []
    """The ticked rows, each as VARIABLE/JOB/INSTANCE/CUSTOMER."""
    everything: bool = False
    group: str = ""
    """The comparison's filter, which narrows `everything`."""
    parent: str = "head"
    shown: str = ""
    message: str = ""

    @property
    def ticked(self) -> dict[str, frozenset[Who]]:
        found = defaultdict(set)
        for name in self.names:
            variable, *parts = name.split("/")
            if len(parts) != len(Who._fields):
                raise replies.bad_request("This is not a row of the comparison.", "Go back, and tick it again.")
            found[variable].add(Who(*(part or None for part in parts)))
        return {variable: frozenset(contexts) for variable, contexts in found.items()}


@router.post("/promote/preview")
def preview_promotion(request: Request, session: SessionFor, form: Annotated[Promotion, Form()]) -> Response:
    require(session.caller, EDIT, form.new)
    return _preview(request, session, form)


@router.post("/promote")
def promote(request: Request, session: SessionFor, form: Annotated[Promotion, Form()]) -> Response:
    require(session.caller, EDIT, form.new)
    if not form.parent.isdecimal():
        raise replies.bad_request("This promotion was not previewed.", "Start from the comparison.")
    parent = session.project.open_revision(form.parent)
    copied = _copy_values(request, session, form, parent)
    by = Authorship(session.caller.name or "", form.message.strip() or _default_message(form))
    try:
        session.only_if(lambda: fingerprint(publishing_terms(session)) == form.shown, MOVED)
        return outcome(request, session.project.push(parent.number, copied.documents, by))
    except Refusal as refusal:
        if refusal.problems[0].code != HEAD_MOVED:
            raise
    return _preview(request, session, form, parent.number)


def _preview(request: Request, session: Session, form: Promotion, previewed: int = 0) -> Response:
    """Render the preview. `previewed` is the revision of an earlier preview that turned out to be out of date."""
    head = session.project.open_revision()
    form = form.model_copy(update={"shown": fingerprint(publishing_terms(session))})
    notices, since = ([MOVED], published_since(session, previewed)) if previewed else ([], [])
    with attempt(request) as result:
        copied = _copy_values(request, session, form, head)
        reasons = {key: text.format(source=copied.source, target=copied.target) for key, text in REASONS.items()}
        result.context = {"left": copied.skipped, "reasons": reasons, "warnings": copied.warnings}
        if copied.documents:
            requested = head.number, *copied.documents.items()
            preview = cached_review(session, requested, lambda: session.project.preview(head.number, copied.documents))
            result.context |= {"preview": preview, "shown": paged_diffs.effect(request, preview.diff)}
    context = {
        "left": [],
        "warnings": [],
        "preview": None,
        "since": since,
        "problems": [*notices, *result.problems],
    } | result.context
    status = 409 if notices else result.status
    message = form.message or _default_message(form)
    return page(request, "promote.html", status, form=form, parent=head.number, message=message, **context)


def _copy_values(request: Request, session: Session, form: Promotion, parent: RevisionSnapshot) -> promotion.Copied:
    require(session.caller, VIEW, form.old)
    if not (form.names or form.everything):
        raise replies.bad_request("No variable is selected.", "Go back, and tick those to promote.")
    offered = session.project.open_revision(form.old_at) if form.old_at else parent
    only = {} if form.everything else form.ticked
    names = tuple(only) or None
    if form.everything and form.group and not (names := matching_groups(form.group, offered, parent)):
        raise replies.bad_request("No group matches that name.", "Go back, and tick the variables to promote.")
    requested = offered.number, form.old, parent.number, form.new, names, tuple(only.values())
    sides = offered.snapshot, form.old, parent.snapshot, form.new
    return cached_review(session, requested, lambda: promotion.copy(*sides, names, published=True, only=only))


def _default_message(form: Promotion) -> str:
    rows = [name.split("/") for name in form.names]
    names = [f"{variable} for {'/'.join(filter(None, scope))}" if any(scope) else variable for variable, *scope in rows]
    what = "everything" if form.everything else ", ".join(names) if len(names) < 4 else "chosen variables"
    what += f' in groups matching "{form.group}"' if form.everything and form.group else ""
    return f"Promote {what} from {form.old}{form.old_at and '@' + form.old_at} to {form.new}"
