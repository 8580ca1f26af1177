"""The pages that list the revisions and show what one revision changed."""

from collections.abc import Hashable
from threading import Lock

from cachetools import LRUCache
from fastapi import APIRouter, Request, Response

from configsvc.documents.snapshot import Snapshot
from configsvc.model.revisions import Revision, RevisionSummary
from configsvc.review.diff.rollout_timing import stage_reader
from configsvc.server.web import paged_diffs
from configsvc.server.web.paging import newest
from configsvc.server.web.rendering import page
from configsvc.server.web.sessions import Session, SessionFor
from configsvc.server.web.submissions import attempt

_MAX_GROUP_NAMES = 4

_SUMMARY_CACHE: LRUCache[Hashable, RevisionSummary] = LRUCache(5_000)
_LOCK = Lock()


def _summaries(
    session: Session, environment: str | None, group: str | None, listed: list[Revision]
) -> dict[int, RevisionSummary]:
    """Return a summary of each revision that the log has just listed for this caller and filter, by number.

    A revision may touch the whole project, so the summaries are cached.
    """
    filters = session.name, session.caller.grant._replace(roles=()), environment, group
    # After a restore, the same number can mean a different revision.
    keys = {revision.number: (filters, revision.number, revision.digest, revision.time) for revision in listed}
    with _LOCK:
        found = {number: _SUMMARY_CACHE[key] for number, key in keys.items() if key in _SUMMARY_CACHE}
    if missing := keys.keys() - found.keys():
        found |= session.project.revision_summaries(environment, group, missing, _MAX_GROUP_NAMES)
        with _LOCK:
            _SUMMARY_CACHE.update({keys[number]: found[number] for number in missing})
    return found


router = APIRouter(prefix="/ui/{project}")


@router.get("/history")
def history(
    request: Request, session: SessionFor, env: str = "", group: str = "", job: str = "", customer: str = ""
) -> Response:
    if session.project.head() is None:
        return page(request, "unpublished.html", section="history")
    head = session.project.open_revision()
    group, job, customer = _canonical_name(head.snapshot, group.strip()), job.strip(), customer.strip()
    if group.startswith("jobs/") and not job:
        group, job = "", group.removeprefix("jobs/")
    with attempt(request) as result:
        requested = env or None, group or None
        log = newest(
            request, lambda limit: session.project.log(*requested, limit, False, job or None, customer or None)
        )
        result.context = {
            "log": log,
            "summaries": _summaries(session, *requested, [entry.revision for entry in log.rows]),
        }
    context = {"log": None, "problems": result.problems} | result.context
    return page(
        request, "history.html", result.status, head=head, env=env, group=group, job=job, customer=customer, **context
    )


@router.get("/history/{at}")
def revision(request: Request, session: SessionFor, at: str) -> Response:
    store = session.project
    found = store.revision(at)
    head = store.open_revision()
    new = store.open_revision(found.number)
    old = store.open_revision(found.number - 1)
    with attempt(request) as result:
        stages = stage_reader(store.rollouts.progress, found.time)
        result.context["shown"] = paged_diffs.compared(request, old, new, None, ("Before", "After"), stages)
    return page(
        request,
        "revision.html",
        result.status,
        revision=found,
        change=store.changes.published_as(found.number),
        head=head.number,
        tags=[tag.name for tag in store.tags() if tag.revision == found.number],
        environments=new.snapshot.environment_names.values(),
        problems=result.problems,
        shown=result.context.get("shown"),
    )


def _canonical_name(snapshot: Snapshot, typed: str) -> str:
    """Return a group's or job's name as the log writes it.

    Unknown text is returned unchanged, since it may name a deleted one.
    """
    known = [(name, name) for name in snapshot.group_names]
    known += [(name, f"jobs/{job}") for job in snapshot.job_names for name in (job, f"jobs/{job}")]
    matches = [(name, subject) for name, subject in known if name.casefold() == typed.casefold()]
    return min(matches, key=lambda each: each[0] != typed)[1] if matches else typed
