"""The page that shows which revision last changed each of a group's values."""

from fastapi import APIRouter, Request, Response

from configsvc.model.variables import applies
from configsvc.server.web.rendering import page
from configsvc.server.web.review_cache import cached_review
from configsvc.server.web.sessions import SessionFor

router = APIRouter(prefix="/ui/{project}")


@router.get("/blame/{group}")
def blame(request: Request, session: SessionFor, group: str, env: str = "") -> Response:
    snapshot = session.project.open_revision().snapshot
    environments, schema = list(snapshot.environment_names.values()), snapshot.group(group)
    absent = [name for name in environments if schema and not applies(schema.environments, name)]
    env = env or min(environments, key=absent.__contains__, default="")
    key = "blame", env, group
    lines = [] if env in absent else cached_review(session, key, lambda: session.project.blame(env, group))
    return page(request, "blame.html", group=group, env=env, environments=environments, lines=lines)
