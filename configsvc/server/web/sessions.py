"""Who is behind a page's request. `Signed` authenticates by cookie, for the `{project}` in the path, and guards forms.

The cookie holds a random key, of which the store has only the hash: neither a cookie nor a backup gives a token away,
and a backup cannot make a cookie. A token's state and a group's rights are looked up for each request.
"""

import hmac
import secrets
from datetime import UTC, datetime, timedelta
from typing import Annotated, NamedTuple
from urllib.parse import quote, urlencode

from fastapi import Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from starlette.requests import HTTPConnection

from configsvc.model.access import Caller
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.server.browsers import SIGN_IN, Cookie, require_own_origin
from configsvc.server.dependencies import VisitFor, WorkerFor
from configsvc.server.freshness import Standing
from configsvc.server.people import grant_for
from configsvc.server.settings import FORM_FIELDS
from configsvc.server.visits import PROJECT
from configsvc.server.worker import Worker
from configsvc.service.administration import token_hash
from configsvc.service.project import Project
from configsvc.store.sign_ins import SignIn


class Session(NamedTuple):
    name: str
    """The project's."""
    caller: Caller
    project: Project
    csrf: str
    """For the hidden field `csrf` of each form that is posted."""


class SignInFirst(Exception):
    def __init__(self, project: str) -> None:
        self.project = project


async def to_sign_in(request: Request, failure: Exception) -> Response:
    """A form's address may take no GET, so only a page is returned to."""
    assert isinstance(failure, SignInFirst)
    here = quote(request.scope["path"]) + (f"?{query}" if (query := request.url.query) else "")
    back = {"next": here} if request.method == "GET" else {}
    if request.method == "POST" and not request.scope["path"].endswith("/sign-out"):
        back = {"unsaved": "true"}
    return RedirectResponse(f"{SIGN_IN}?{urlencode({'project': failure.project} | back)}", 303)


async def has_cookie(worker: Worker, request: HTTPConnection, project: str) -> bool:
    """One that this store's servers made for the project. Its sign-in may have ended."""
    return await _key(worker, request, project) is not None


async def begin(
    worker: Worker, response: Response, project: str, name: str, hashed: str | None, groups: tuple[str, ...] = ()
) -> None:
    """For a token by its hash, or else for a person with these groups."""
    settings, key, now = worker.site.settings, secrets.token_urlsafe(32), datetime.now(UTC)
    sign_in = SignIn(name, now + timedelta(seconds=settings.sign_in_seconds), hashed, groups)
    await run_in_threadpool(worker.database.sign_ins(project).begin, token_hash(key), sign_in, now)
    standing = await worker.freshness.standing(project)
    assert standing
    _cookie(worker, standing).write(response, settings, key)


async def end(worker: Worker, request: Request, response: Response, session: Session) -> None:
    if found := await _key(worker, request, session.name):
        standing, key = found
        sign_ins = worker.database.sign_ins(session.name)
        await run_in_threadpool(sign_ins.end, token_hash(key), session.caller.name or "", datetime.now(UTC))
        _cookie(worker, standing).write(response, worker.site.settings, None)


async def _signed(project: str, request: Request, worker: WorkerFor, visit: VisitFor) -> Session:
    found = await _key(worker, request, project)
    caller = await _caller(worker, *found) if found else None
    if not found or not caller:
        raise SignInFirst(project)
    visit.project, visit.actor = project, caller.name
    csrf = hmac.digest(found[1].encode(), b"csrf", "sha256").hex()
    session = request.state.signed = Session(project, caller, Project(worker.database, project, caller), csrf)
    if request.method not in ("GET", "HEAD"):
        require_own_origin(request, worker.site.settings)
        given = (await request.form(max_files=0, max_fields=FORM_FIELDS)).get("csrf")
        if not isinstance(given, str) or not given.isascii() or not hmac.compare_digest(given, csrf):
            message, hint = "This form is not from your present sign-in.", "Open the page again, and repeat it there."
            raise Refusal(Problem("stale-form", message, hint, status=Status.DENIED))
    return session


Signed = Annotated[Session, Depends(_signed)]


async def _key(worker: Worker, request: HTTPConnection, project: str) -> tuple[Standing, str] | None:
    standing = await worker.freshness.standing(project) if PROJECT.fullmatch(project) else None
    key = _cookie(worker, standing).read(request) if standing else None
    return (standing, key) if standing and key else None


async def _caller(worker: Worker, standing: Standing, key: str) -> Caller | None:
    now = datetime.now(UTC)
    sign_in = await run_in_threadpool(worker.database.sign_ins(standing.project).find, token_hash(key), now)
    if sign_in is None:
        return None
    if sign_in.token_hash is None:
        grant = grant_for(worker.site.settings.oidc_groups, standing.project, sign_in.groups)
        return Caller(sign_in.name, grant) if grant else None
    token = standing.access.tokens.get(sign_in.token_hash)
    return token.caller if token and token.state(now) == "active" else None


def _cookie(worker: Worker, standing: Standing) -> Cookie:
    path, seconds = f"/ui/{quote(standing.project)}", worker.site.settings.sign_in_seconds
    return Cookie("ctx_sign_in", path, seconds, standing.access.etag_key)
