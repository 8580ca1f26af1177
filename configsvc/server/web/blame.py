"""The page that shows which revision last changed each of a group's values."""

from fastapi import APIRouter, Request, Response

from configsvc.server.web.rendering import page
from configsvc.server.web.review_cache import cached_review
from configsvc.server.web.sessions import SessionFor

router = APIRouter(prefix="/ui/{project}")


@router.get("/blame/{group}")
def blame(request: Request, session: SessionFor, group: str, env: str = "") -> Response:
    environments = list(session.project.open_revision().snapshot.environment_names.values())
    env = env or next(iter(environments), "")
    lines = cached_review(session, ("blame", env, group), lambda: session.project.blame(env, group))
    return page(request, "blame.html", group=group, env=env, environments=environments, lines=lines)
