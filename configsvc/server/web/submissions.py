"""Helpers for form routes: redirect after a change, or show the form's page again with the refusal."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from fastapi import Request, Response

from configsvc.model.problems import Problem, Refusal
from configsvc.model.revisions import HEAD_MOVED, Published, Revision
from configsvc.server.http import replies
from configsvc.server.web.rendering import redirect
from configsvc.server.web.sessions import Session

MOVED = Problem(
    HEAD_MOVED,
    "Nothing was published, because the preview was out of date.",
    "This is what it would do now.",
    warning=True,
)

_MAX_REVISIONS_LISTED = 10


@dataclass
class Attempt:
    status: int = 200
    problems: list[Problem] = field(default_factory=list)
    context: dict[str, Any] = field(default_factory=dict)
    """Extra values for the template."""


@contextmanager
def attempt(request: Request) -> Iterator[Attempt]:
    """Catch a refusal, so that the page can show it beside the form that caused it."""
    result = Attempt()
    try:
        yield result
    except Refusal as refusal:
        request.scope["request_context"].refusal = refusal
        result.status, result.problems = replies.status_of(refusal), replies.public_problems(refusal)


def publishing_terms(session: Session) -> tuple[object, ...]:
    """Return what decides, besides the head, whether a change needs approval and which requests it replaces."""
    changes = session.project.changes
    return changes.protections(), changes.own_open_ids()


def published_since(session: Session, number: int) -> list[Revision]:
    """Return the latest revisions after this one that the caller may see."""
    log = session.project.log(None, None, _MAX_REVISIONS_LISTED, with_versions=False)
    return [entry.revision for entry in log if entry.revision.number > number]


def outcome(request: Request, published: Published) -> Response:
    """Redirect to the change request or the revision that a push created."""
    if published.request:
        return redirect(request, "changes", published.request.id, replaced=published.replaced or None)
    if published.is_new:
        return redirect(
            request, "history", published.revision.number, done="published", replaced=published.replaced or None
        )
    return redirect(request, "history", done="nothing")
