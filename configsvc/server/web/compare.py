"""Two environments or revisions side by side, and promotion from one to the other.

A promotion is pushed onto the revision that its preview read, so it is what was previewed or nothing.
"""

from collections import defaultdict
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from pydantic import BaseModel

from configsvc.commands.edit import promote as promotion
from configsvc.model.diff import Change
from configsvc.model.problems import Refusal
from configsvc.model.revisions import HEAD_MOVED, Authorship
from configsvc.review.diff.sides import Who
from configsvc.review.promote import REASONS
from configsvc.server.http import replies
from configsvc.server.web import comparison_cache
from configsvc.server.web.comparison_cache import kept
from configsvc.server.web.rendering import fingerprint, page
from configsvc.server.web.sessions import Session, Signed
from configsvc.server.web.submissions import MOVED, attempt, outcome, published_since, publishing_terms
from configsvc.store.local.permissions import EDIT, VIEW, may, require
from configsvc.store.local.revisions import SnapshotCache

router = APIRouter(prefix="/ui/{project}")


class Promotion(BaseModel):
    old: str = ""
    old_at: str = ""
    """Empty for whatever the promotion is pushed onto."""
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


@router.get("/compare")
def compare(
    request: Request, signed: Signed, old: str | None = None, old_at: str = "", new: str = "", new_at: str = ""
) -> Response:
    if signed.project.head() is None:
        return page(request, "unpublished.html", section="compare")
    head = signed.project.opened()
    environments = list(head.snapshot.environment_names.values())
    if old is None and not (new or old_at or new_at):
        old, new = (environments[0], environments[-1]) if len(environments) > 1 else ("", "")
    old, new = old or new, new or old or ""
    asked = {"old": old, "old_at": old_at.strip(), "new": new, "new_at": new_at.strip()}
    with attempt(request) as tried:
        tried.context = _sides(request, signed, head, **asked)
    options = dict.fromkeys([*environments, *filter(None, (old, new))])
    context = {"shown": None, "problems": tried.problems} | asked | tried.context
    return page(request, "compare.html", tried.status, environments=options, head=head.number, **context)


@router.post("/promote/preview")
def preview_promotion(request: Request, signed: Signed, form: Annotated[Promotion, Form()]) -> Response:
    require(signed.caller, EDIT, form.new)
    return _preview(request, signed, form)


@router.post("/promote")
def promote(request: Request, signed: Signed, form: Annotated[Promotion, Form()]) -> Response:
    require(signed.caller, EDIT, form.new)
    if not form.parent.isdecimal():
        raise replies.bad_request("This promotion was not previewed.", "Start from the comparison.")
    parent = signed.project.opened(form.parent)
    copied = _copied(request, signed, form, parent)
    by = Authorship(signed.caller.name or "", form.message.strip() or _message(form))
    try:
        signed.only_if(lambda: fingerprint(publishing_terms(signed)) == form.shown, MOVED)
        return outcome(request, signed.project.push(parent.number, copied.documents, by))
    except Refusal as refusal:
        if refusal.problems[0].code != HEAD_MOVED:
            raise
    return _preview(request, signed, form, parent.number)


def _sides(
    request: Request, signed: Session, head: SnapshotCache, old: str, old_at: str, new: str, new_at: str
) -> dict[str, object]:
    for name in (old, new):
        require(signed.caller, VIEW, name or None)
    before, after = (signed.project.opened(at) if at else head for at in (old_at, new_at))
    if old.casefold() != new.casefold():
        old, new = before.snapshot.environment(old).name, after.snapshot.environment(new).name
    elif old:
        old = new = (
            (after if new.casefold() in after.snapshot.environment_names else before).snapshot.environment(new).name
        )
    if (old, before.number) == (new, after.number):
        return {}
    labels = _label(old, before, head), _label(new, after, head)
    return {
        "old": old,
        "new": new,
        "shown": comparison_cache.compared(request, before, after, ((old, new),) if old else None, labels),
        "promotable": bool(new) and after.number == head.number and may(signed.caller, EDIT),
        "group": (group := request.query_params.get("group", "").strip()),
        "groups": _groups(group, before, after),
        "tick": _tick,
        "pinned": before.number if old_at else "",
    }


def _tick(change: Change | None) -> str | None:
    """Returns the value of a row's checkbox, or None for a row that has nothing to promote."""
    # No file sets a value for just one instance of one customer.
    if change is None or comparison_cache.only_follows(change) or (change.instance and change.customer):
        return None
    return "/".join(part or "" for part in (change.variable, change.job, change.instance, change.customer))


def _label(environment: str, side: SnapshotCache, head: SnapshotCache) -> str:
    if not environment:
        return f"Revision {side.number}"
    return environment if side.number == head.number else f"{environment} at revision {side.number}"


def _preview(request: Request, signed: Session, form: Promotion, previewed: int = 0) -> Response:
    """`previewed` is the revision of an earlier preview, which has turned out to be out of date."""
    head = signed.project.opened()
    form = form.model_copy(update={"shown": fingerprint(publishing_terms(signed))})
    notices, since = ([MOVED], published_since(signed, previewed)) if previewed else ([], [])
    with attempt(request) as tried:
        copied = _copied(request, signed, form, head)
        reasons = {key: text.format(source=copied.source, target=copied.target) for key, text in REASONS.items()}
        tried.context = {"left": copied.left, "reasons": reasons}
        if copied.documents:
            asked = head.number, *copied.documents.items()
            preview = kept(signed, asked, lambda: signed.project.preview(head.number, copied.documents))
            tried.context |= {"preview": preview, "shown": comparison_cache.effect(request, preview.diff)}
    context = {"left": [], "preview": None, "since": since, "problems": [*notices, *tried.problems]} | tried.context
    status = 409 if notices else tried.status
    message = form.message or _message(form)
    return page(request, "promote.html", status, form=form, parent=head.number, message=message, **context)


def _copied(request: Request, signed: Session, form: Promotion, parent: SnapshotCache) -> promotion.Copied:
    require(signed.caller, VIEW, form.old)
    if not (form.names or form.everything):
        raise replies.bad_request("No variable is chosen.", "Go back, and tick those to promote.")
    offered = signed.project.opened(form.old_at) if form.old_at else parent
    only = {} if form.everything else form.ticked
    names = tuple(only) or None
    if form.everything and form.group and not (names := _groups(form.group, offered, parent)):
        raise replies.bad_request("No group has such a name.", "Go back, and tick the variables to promote.")
    asked = offered.number, form.old, parent.number, form.new, names, tuple(only.values())
    sides = offered.snapshot, form.old, parent.snapshot, form.new
    return kept(signed, asked, lambda: promotion.copy(*sides, names, published=True, only=only))


def _groups(group: str, *sides: SnapshotCache) -> tuple[str, ...]:
    return tuple(
        comparison_cache.narrowed(sorted({name for side in sides for name in side.snapshot.group_names}), group)
    )


def _message(form: Promotion) -> str:
    rows = [name.split("/") for name in form.names]
    names = [f"{variable} for {'/'.join(filter(None, whose))}" if any(whose) else variable for variable, *whose in rows]
    what = "everything" if form.everything else ", ".join(names) if len(names) < 4 else "chosen variables"
    what += f' in groups matching "{form.group}"' if form.everything and form.group else ""
    return f"Promote {what} from {form.old}{form.old_at and '@' + form.old_at} to {form.new}"
