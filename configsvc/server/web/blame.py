"""The page that shows which revision last changed each of a group's values."""

from fastapi import APIRouter, Request, Response

from configsvc.server.web.comparison_cache import kept
from configsvc.server.web.rendering import page
from configsvc.server.web.sessions import Signed

router = APIRouter(prefix="/ui/{project}")


@router.get("/blame/{group}")
def blame(request: Request, signed: Signed, group: str, env: str = "") -> Response:
    environments = list(signed.project.opened().snapshot.environment_names.values())
    env = env or next(iter(environments), "")
    lines = kept(signed, ("blame", env, group), lambda: signed.project.blame(env, group))
    return page(request, "blame.html", group=group, env=env, environments=environments, lines=lines)
