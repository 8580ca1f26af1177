"""The routes that need no sign-in: the redirects to the home page, the stylesheet and the icon."""

from importlib.resources import files
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from configsvc.server.http.dependencies import WorkerFor
from configsvc.server.web.rendering import STYLESHEET, redirect

router = APIRouter()

_ICON = files(__package__).joinpath("static/icon.svg").read_bytes()
_CACHE_HEADERS = {"cache-control": "public, max-age=86400"}


@router.get("/")
@router.get("/ui")
@router.get("/ui/")
async def home(worker: WorkerFor) -> Response:
    return RedirectResponse(f"/ui/{quote(worker.config.project)}/", 303)


# These paths cannot clash with a project, since no project's name starts with a hyphen.
@router.get("/ui/-/style.css")
async def stylesheet() -> Response:
    return Response(STYLESHEET, media_type="text/css", headers=_CACHE_HEADERS)


@router.get("/ui/-/icon.svg")
async def icon() -> Response:
    return Response(_ICON, media_type="image/svg+xml", headers=_CACHE_HEADERS)


@router.get("/ui/{project}")
async def project_home(request: Request) -> Response:
    return redirect(request)
