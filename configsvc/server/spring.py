"""The Spring Cloud Config read protocol: an application is a job, a profile an environment, and a label a revision."""

import re
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Request, Response
from fastapi.requests import HTTPConnection
from fastapi.security import HTTPBasic

from configsvc.model.values import Context
from configsvc.resolve.plan import Selection
from configsvc.server.dependencies import CallerFor, VisitFor, WorkerFor
from configsvc.server.forms import Ask, Form
from configsvc.server.replies import PRIVATE, Reply, bad_request
from configsvc.server.spring_forms import Merged, Sources
from configsvc.service.permissions import FETCH, require

_MERGED = re.compile(r"(.+)-([^-]+)\.(properties|yml|yaml|json)")
_CURRENT = ("", "main", "master")
_NO_PROFILE, _NO_JOB = "default", "application"
_JAVA_ACCEPTS = "application/vnd.spring-cloud.config-server."
_CONTENT: dict[int | str, dict[str, Any]] = {200: {"content": {"application/json": {}, "text/plain": {}}}}


class _Described(HTTPBasic):
    async def __call__(self, request: HTTPConnection) -> None:
        """The Visit has read the token."""


async def _answer(project: str, request: Request, caller: CallerFor, worker: WorkerFor, visit: VisitFor) -> Reply:
    require(caller, FETCH)
    # Split before it is decoded, since a label may hold a slash.
    segments = [unquote(part).replace("(_)", "/") for part in request.scope["raw_path"].rstrip(b"/").split(b"/")[3:]]
    merged = _MERGED.fullmatch(segments[-1]) if 0 < len(segments) < 3 else None
    if merged:
        name, listed, label = merged[1], merged[2], "".join(segments[:-1])
    elif len(segments) in (2, 3):
        name, listed, label = segments[0], segments[1], "".join(segments[2:])
    else:
        raise bad_request("There is no such route.", "Ask for /spring/PROJECT/JOB/ENVIRONMENT.", "unknown-route")
    profiles = tuple(listed.split(","))
    environment, *others = dict.fromkeys(profile for profile in profiles if profile != _NO_PROFILE) or [_NO_PROFILE]
    if others or "," in name:
        hint = "Set spring.cloud.config.profile to the environment, and spring.cloud.config.name to the job."
        raise bad_request("A context is for one job in one environment, so they cannot be lists.", hint)
    for_java = _JAVA_ACCEPTS in request.headers.get("accept", "")
    form: Form = Merged(merged[3]) if merged else Sources(name, profiles, environment, label or None, for_java)
    if environment == _NO_PROFILE:  # The Java client asks for this profile before it knows its own.
        nothing = form.write(project, Context(environment, {}))
        return Reply(200, [(b"content-type", nothing.media_type), *PRIVATE], nothing.at(0))
    selection = Selection(environment, None if name == _NO_JOB else name)
    return await worker.fetches.fetch(visit, Ask(project, selection, form, None if label in _CURRENT else label))


_Answer = Annotated[Reply, Depends(_answer)]

router = APIRouter(
    prefix="/spring/{project}",
    tags=["spring"],
    dependencies=[Depends(_Described(scheme_name="basic", description="Any user, with the token as the password."))],
    default_response_class=Response,
    responses=_CONTENT,
)


@router.get("/{job}/{env}")
async def spring(job: str, env: str, answer: _Answer) -> Response:
    """One property source. Also `/{label}/{job}-{env}.properties`, `.yml` and `.json`."""
    return answer.response()


@router.get("/{job}/{env}/{label:path}")
async def spring_at(job: str, env: str, label: str, answer: _Answer) -> Response:
    """The same at a revision or a tag. `main` and `master` are the head."""
    return answer.response()


@router.get("/{file}")
async def spring_file(file: str, answer: _Answer) -> Response:
    """`{job}-{env}.properties`, `.yml` or `.json`."""
    return answer.response()
