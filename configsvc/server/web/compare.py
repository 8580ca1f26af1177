"""The Compare page, which shows two environments or revisions side by side."""

from fastapi import APIRouter, Request, Response

from configsvc.model.diff import Change
from configsvc.review.diff.rollout_timing import stage_reader
from configsvc.server.web import paged_diffs
from configsvc.server.web.rendering import page
from configsvc.server.web.sessions import Session, SessionFor
from configsvc.server.web.submissions import attempt
from configsvc.store.local.permissions import EDIT, VIEW, may, require
from configsvc.store.local.snapshot_cache import RevisionSnapshot

router = APIRouter(prefix="/ui/{project}")


@router.get("/compare")
def compare(
    request: Request, session: SessionFor, old: str | None = None, old_at: str = "", new: str = "", new_at: str = ""
) -> Response:
    if session.project.head() is None:
        return page(request, "unpublished.html", section="compare")
    head = session.project.open_revision()
    environments = list(head.snapshot.environment_names.values())
    if old is None and not (new or old_at or new_at):
        old, new = (environments[0], environments[-1]) if len(environments) > 1 else ("", "")
    old, new = old or new, new or old or ""
    requested = {"old": old, "old_at": old_at.strip(), "new": new, "new_at": new_at.strip()}
    with attempt(request) as result:
        result.context = _comparison_context(request, session, head, **requested)
    options = dict.fromkeys([*environments, *filter(None, (old, new))])
    context = {"shown": None, "problems": result.problems} | requested | result.context
    return page(request, "compare.html", result.status, environments=options, head=head.number, **context)


def _comparison_context(
    request: Request, session: Session, head: RevisionSnapshot, old: str, old_at: str, new: str, new_at: str
) -> dict[str, object]:
    for name in (old, new):
        require(session.caller, VIEW, name or None)
    before, after = (session.project.open_revision(at) if at else head for at in (old_at, new_at))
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
        "shown": paged_diffs.compared(
            request,
            before,
            after,
            ((old, new),) if old else None,
            labels,
            stage_reader(session.project.rollouts.progress),
        ),
        "promotable": bool(new) and after.number == head.number and may(session.caller, EDIT),
        "group": (group := request.query_params.get("group", "").strip()),
        "groups": matching_groups(group, before, after),
        "tick": _checkbox_value,
        "pinned": before.number if old_at else "",
    }


def _checkbox_value(change: Change | None) -> str | None:
    """Return the value of a row's checkbox, or None for a row that has nothing to promote."""
    # No file sets a value for just one instance of one customer.
    if change is None or paged_diffs.is_derived(change) or (change.instance and change.customer):
        return None
    return "/".join(part or "" for part in (change.variable, change.job, change.instance, change.customer))


def _label(environment: str, side: RevisionSnapshot, head: RevisionSnapshot) -> str:
    if not environment:
        return f"Revision {side.number}"
    return environment if side.number == head.number else f"{environment} at revision {side.number}"


def matching_groups(group: str, *sides: RevisionSnapshot) -> tuple[str, ...]:
    """Return the groups on either side that match the Group filter."""
    return tuple(
        paged_diffs.filter_by_group(sorted({name for side in sides for name in side.snapshot.group_names}), group)
    )
