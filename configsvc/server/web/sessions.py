"""Browser sessions. `SessionFor` authenticates a page request by its cookie, and protects forms against CSRF.

The cookie holds a random key, and the store has only its hash. So neither a cookie nor a backup reveals a token, and a
backup cannot be used to forge a cookie. A token's state and a group's rights are looked up for each request.

A form reaches the store only through its Session, which applies it once, and only after `only_if` has been called.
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
from configsvc.server.http.browser_security import SIGN_IN, Cookie, require_own_origin
from configsvc.server.http.dependencies import RequestContextFor, WorkerFor
from configsvc.server.settings import FORM_FIELDS
from configsvc.server.state_tracker import ProjectState
from configsvc.server.worker import Worker
from configsvc.store.local.administration import token_hash
from configsvc.store.local.project import Project

OUT_OF_DATE = Problem(
    "out-of-date",
    "Nothing was changed, because your page was out of date.",
    "This is the current state. Repeat the action if you still want it.",
)
_NONCE_LENGTH = 32


class Session(NamedTuple):
    name: str
    """The project's name."""
    caller: Caller
    project: Project
    database: Database
    csrf: str
    """The value of the hidden field `csrf` in each form. It is different for each page that is sent."""
    find_sign_in: Callable[[], SignIn | None]
    """Reads the browser's sign-in again, as it is now."""
    secret: str = ""
    """256 bits that are the same for every submission from one page, and cannot be derived from the store."""

    @property
    def submission(self) -> Submission:
        assert isinstance(self.database.transactions, Submission)
        return self.database.transactions

    def only_if(self, is_as_shown: Callable[[], bool], problem: Problem = OUT_OF_DATE) -> None:
        """Refuse the form unless what its page showed is still true, both now and when the change is written."""

        def check() -> None:
            if not is_as_shown():
                raise Refusal(problem)

        self.submission.check = check
        check()

    def unconditionally(self) -> None:
        """Use this instead of `only_if` for a form whose meaning does not depend on what its page showed."""
        self.only_if(lambda: True)


class SignInFirst(Exception):
    def __init__(self, project: str) -> None:
        self.project = project


async def to_sign_in(request: Request, failure: Exception) -> Response:
    """Redirect to the sign-in page. Return afterwards only to a GET, since a form's URL may not accept one."""
    assert isinstance(failure, SignInFirst)
    here = quote(request.scope["path"]) + (f"?{query}" if (query := request.url.query) else "")
    back = {"next": here} if request.method == "GET" else {}
    if request.method == "POST" and not request.scope["path"].endswith("/sign-out"):
        back = {"unsaved": "true"}
    return RedirectResponse(f"{SIGN_IN}?{urlencode({'project': failure.project} | back)}", 303)


async def has_cookie(worker: Worker, request: HTTPConnection, project: str) -> bool:
    """Return whether the request has a genuine cookie for the project. Its session may have ended."""
    return await _session_key(worker, request, project) is not None


async def begin(
    worker: Worker, response: Response, project: str, name: str, hashed: str | None, groups: tuple[str, ...] = ()
) -> None:
    """Start a session and set its cookie, either for a token's hash or for a person with these groups."""
    settings, key, now = worker.config.settings, secrets.token_urlsafe(32), datetime.now(UTC)
    sign_in = SignIn(name, now + timedelta(seconds=settings.sign_in_seconds), hashed, groups)
    await run_in_threadpool(worker.database.sign_ins(project).begin, token_hash(key), sign_in, now)
    state = await worker.state_tracker.current(project)
    assert state
    _cookie(worker, state).write(response, settings, key)


async def end(worker: Worker, request: Request, response: Response, session: Session) -> None:
    if found := await _session_key(worker, request, session.name):
        state, key = found
        session.unconditionally()
        sign_ins = session.database.sign_ins(session.name)
        await run_in_threadpool(sign_ins.end, token_hash(key), session.caller.name or "", datetime.now(UTC))
        _cookie(worker, state).write(response, worker.config.settings, None)


async def _authenticate(
    project: str, request: Request, worker: WorkerFor, request_context: RequestContextFor
) -> Session:
    if not (found := await _session_key(worker, request, project)):
        raise SignInFirst(project)
    state, key = found
    settings, database, secret = worker.config.settings, worker.database, ""
    form = None if request.method in ("GET", "HEAD") else await request.form(max_files=0, max_fields=FORM_FIELDS)
    if form is not None:
        # This comes before the sign-in is checked, since the form's first submission may have signed the user out.
        content = json.dumps([request.scope["path"], request.url.query, form.multi_items()], default=str)
        secret = urlsafe_b64encode(_signature(key, "secret", str(form.get("csrf")))).decode().rstrip("=")
        id, lifetime = _signature(key, "submission", content).hex(), timedelta(seconds=settings.sign_in_seconds)
        request.state.submission = Submission(database.transactions, project, id, datetime.now(UTC), lifetime)
        database = database.through(request.state.submission)
    if not (caller := await _caller(worker, state, key)):
        raise SignInFirst(project)
    request_context.project, request_context.actor = project, caller.name
    csrf = _csrf(key, secrets.token_hex(_NONCE_LENGTH // 2))
    store = Project(database, project, caller, group_grant=partial(grant_for, settings.oidc_groups, project))
    find_sign_in = partial(database.sign_ins(project).find, token_hash(key), datetime.now(UTC))
    session = request.state.session = Session(project, caller, store, database, csrf, find_sign_in, secret)
    if form is not None:
        require_own_origin(request, settings)
        given = str(form.get("csrf", ""))
        if not given.isascii() or not hmac.compare_digest(given, _csrf(key, given[:_NONCE_LENGTH])):
            message, hint = "This form is not from your current sign-in.", "Open the page again, and repeat it there."
            raise Refusal(Problem("stale-form", message, hint, status=Status.DENIED))
    return session


SessionFor = Annotated[Session, Depends(_authenticate)]


def _csrf(key: str, nonce: str) -> str:
    return nonce + _signature(key, "csrf", nonce).hex()


def _signature(key: str, purpose: str, text: str) -> bytes:
    return hmac.digest(key.encode(), f"{purpose} {text}".encode(), "sha256")


async def _session_key(worker: Worker, request: HTTPConnection, project: str) -> tuple[ProjectState, str] | None:
    state = await worker.state_tracker.current(project) if PROJECT.fullmatch(project) else None
    key = _cookie(worker, state).read(request) if state else None
    return (state, key) if state and key else None


async def _caller(worker: Worker, state: ProjectState, key: str) -> Caller | None:
    now = datetime.now(UTC)
    sign_in = await run_in_threadpool(worker.database.sign_ins(state.project).find, token_hash(key), now)
    if sign_in is None:
        return None
    if sign_in.token_hash is None:
        grant = grant_for(worker.config.settings.oidc_groups, state.project, sign_in.groups)
        return Caller(sign_in.name, grant) if grant else None
    token = state.access.tokens.get(sign_in.token_hash)
    if token is None or token.state(now) != "active":
        return None
    worker.authenticator.uses[state.project, sign_in.token_hash] = now.timestamp()
    return token.caller


def _cookie(worker: Worker, state: ProjectState) -> Cookie:
    path, seconds = f"/ui/{quote(state.project)}", worker.config.settings.sign_in_seconds
    return Cookie("ctx_sign_in", path, seconds, state.access.etag_key)
