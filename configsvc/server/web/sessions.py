"""Who is behind a page's request. `Signed` authenticates by cookie, for the `{project}` in the path, and guards forms.

The cookie holds a random key, of which the store has only the hash: neither a cookie nor a backup gives a token away,
and a backup cannot make a cookie. A token's state and a group's rights are looked up for each request.

A form reaches the store only through its Session, which carries it out once, and only after `only_if` has been called.
"""

import hmac
import json
import secrets
from base64 import urlsafe_b64encode
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Annotated, NamedTuple
from urllib.parse import quote, urlencode

from fastapi import Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from starlette.requests import HTTPConnection

from configsvc.db.database import Database
from configsvc.db.sign_ins import SignIn
from configsvc.db.submissions import Submission
from configsvc.model.access import Caller
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.server.auth.oidc_groups import grant_for
from configsvc.server.auth.tokens import PROJECT
from configsvc.server.freshness import ProjectState
from configsvc.server.http.browser_security import SIGN_IN, Cookie, require_own_origin
from configsvc.server.http.dependencies import VisitFor, WorkerFor
from configsvc.server.settings import FORM_FIELDS
from configsvc.server.worker import Worker
from configsvc.store.local.administration import token_hash
from configsvc.store.local.project import Project

OUT_OF_DATE = Problem(
    "out-of-date",
    "Nothing was changed, because your page was out of date.",
    "This is how it stands now. Do it again if you still want to.",
)
_NONCE_LENGTH = 32


class Session(NamedTuple):
    name: str
    """The project's."""
    caller: Caller
    project: Project
    database: Database
    csrf: str
    """For the hidden field `csrf` of each form that is posted. It differs for each page that is sent."""
    secret: str = ""
    """256 bits that are the same for all that one page submits, and that cannot be derived from the store."""

    @property
    def submission(self) -> Submission:
        assert isinstance(self.database.transactions, Submission)
        return self.database.transactions

    def only_if(self, is_as_shown: Callable[[], bool], problem: Problem = OUT_OF_DATE) -> None:
        """Refuses the form unless what its page showed still holds, both now and at the moment of its change."""

        def check() -> None:
            if not is_as_shown():
                raise Refusal(problem)

        self.submission.check = check
        check()

    def unconditionally(self) -> None:
        """Takes the place of `only_if` for a form that means the same whatever has changed since its page was sent."""
        self.only_if(lambda: True)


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
        session.unconditionally()
        sign_ins = session.database.sign_ins(session.name)
        await run_in_threadpool(sign_ins.end, token_hash(key), session.caller.name or "", datetime.now(UTC))
        _cookie(worker, standing).write(response, worker.site.settings, None)


async def _signed(project: str, request: Request, worker: WorkerFor, visit: VisitFor) -> Session:
    if not (found := await _key(worker, request, project)):
        raise SignInFirst(project)
    standing, key = found
    settings, database, secret = worker.site.settings, worker.database, ""
    form = None if request.method in ("GET", "HEAD") else await request.form(max_files=0, max_fields=FORM_FIELDS)
    if form is not None:
        # This comes before the sign-in is checked, since the first submission may have ended it.
        content = json.dumps([request.scope["path"], request.url.query, form.multi_items()], default=str)
        secret = urlsafe_b64encode(_signature(key, "secret", str(form.get("csrf")))).decode().rstrip("=")
        id, life = _signature(key, "submission", content).hex(), timedelta(seconds=settings.sign_in_seconds)
        request.state.submission = Submission(database.transactions, project, id, datetime.now(UTC), life)
        database = database.through(request.state.submission)
    if not (caller := await _caller(worker, standing, key)):
        raise SignInFirst(project)
    visit.project, visit.actor = project, caller.name
    csrf = _csrf(key, secrets.token_hex(_NONCE_LENGTH // 2))
    store = Project(database, project, caller, group_grant=partial(grant_for, settings.oidc_groups, project))
    session = request.state.signed = Session(project, caller, store, database, csrf, secret)
    if form is not None:
        require_own_origin(request, settings)
        given = str(form.get("csrf", ""))
        if not given.isascii() or not hmac.compare_digest(given, _csrf(key, given[:_NONCE_LENGTH])):
            message, hint = "This form is not from your present sign-in.", "Open the page again, and repeat it there."
            raise Refusal(Problem("stale-form", message, hint, status=Status.DENIED))
    return session


Signed = Annotated[Session, Depends(_signed)]


def _csrf(key: str, nonce: str) -> str:
    return nonce + _signature(key, "csrf", nonce).hex()


def _signature(key: str, purpose: str, text: str) -> bytes:
    return hmac.digest(key.encode(), f"{purpose} {text}".encode(), "sha256")


async def _key(worker: Worker, request: HTTPConnection, project: str) -> tuple[ProjectState, str] | None:
    standing = await worker.freshness.standing(project) if PROJECT.fullmatch(project) else None
    key = _cookie(worker, standing).read(request) if standing else None
    return (standing, key) if standing and key else None


async def _caller(worker: Worker, standing: ProjectState, key: str) -> Caller | None:
    now = datetime.now(UTC)
    sign_in = await run_in_threadpool(worker.database.sign_ins(standing.project).find, token_hash(key), now)
    if sign_in is None:
        return None
    if sign_in.token_hash is None:
        grant = grant_for(worker.site.settings.oidc_groups, standing.project, sign_in.groups)
        return Caller(sign_in.name, grant) if grant else None
    token = standing.access.tokens.get(sign_in.token_hash)
    return token.caller if token and token.state(now) == "active" else None


def _cookie(worker: Worker, standing: ProjectState) -> Cookie:
    path, seconds = f"/ui/{quote(standing.project)}", worker.site.settings.sign_in_seconds
    return Cookie("ctx_sign_in", path, seconds, standing.access.etag_key)
