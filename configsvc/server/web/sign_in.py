"""The pages for signing in, by token or OpenID Connect, and out. A sign-in redirects only within its project."""

import json
import re
from urllib.parse import quote, unquote, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException

from configsvc.db.people import People
from configsvc.model.access import Grant, Person, token_in
from configsvc.model.problems import Problem, Refusal
from configsvc.server.auth import oidc
from configsvc.server.auth.oidc import no_group
from configsvc.server.auth.oidc_groups import grant_for
from configsvc.server.auth.tokens import PROJECT
from configsvc.server.http import replies
from configsvc.server.http.browser_security import SIGN_IN, Cookie, require_own_origin
from configsvc.server.http.dependencies import RequestContextFor, WorkerFor
from configsvc.server.http.request_context import RequestContext
from configsvc.server.web import sessions
from configsvc.server.web.rendering import page
from configsvc.server.worker import Worker
from configsvc.store.local.administration import token_hash
from configsvc.store.local.permissions import VIEW, require

router = APIRouter(include_in_schema=False)

_ATTEMPT_SECONDS = 600
_MAX_RETURN_URL_LENGTH = 2000
"""The return URL has to fit in a cookie."""
_UNSAVED = Problem("unauthenticated", "Nothing was saved: your sign-in had ended.", "Sign in, and do it again.")


@router.get(SIGN_IN)
async def sign_in_page(
    request: Request, worker: WorkerFor, project: str = "", next: str = "", unsaved: str = ""
) -> Response:
    return _form(request, worker, project, next, problem=_UNSAVED if unsaved else None)


@router.post(SIGN_IN)
async def sign_in(request: Request, worker: WorkerFor, request_context: RequestContextFor) -> Response:
    form = await request.form(max_files=0)
    project, given, return_url = (str(form.get(field, "")).strip() for field in ("project", "token", "next"))
    project = project or worker.config.project
    request_context.use_token(token_in(given) or given)
    try:
        require_own_origin(request, worker.config.settings)
        if not given:
            raise replies.bad_request("Enter a token.", "An admin creates one with `ctx token create`.")
        state, caller = await worker.authenticator.authenticate(request_context, project)
        if request_context.token_hash not in state.access.tokens:
            raise replies.bad_request("This kind of credential is for ctx, not for the pages.", "Enter a token.")
        require(caller, VIEW)
    except Refusal as refusal:
        return _refused(request, worker, request_context, refusal, project, return_url)
    response = RedirectResponse(_safe_return_url(project, return_url), 303)
    await sessions.begin(worker, response, project, caller.name or "", token_hash(request_context.token))
    return response


@router.get(f"{SIGN_IN}/provider")
async def sign_in_at_provider(
    request: Request, worker: WorkerFor, request_context: RequestContextFor, project: str = "", next: str = ""
) -> Response:
    cookie, project = _attempt_cookie(worker), _valid_project(worker, project)
    try:
        address, attempt = await worker.provider_threads.run(oidc.start, worker.config.settings)
    except Refusal as refusal:
        return _refused(request, worker, request_context, refusal, project, next)
    response = RedirectResponse(address, 303)
    cookie.write(response, worker.config.settings, json.dumps([project, _safe_return_url(project, next), *attempt]))
    return response


@router.get(oidc.CALLBACK)
async def sign_in_callback(
    request: Request,
    worker: WorkerFor,
    request_context: RequestContextFor,
    state: str = "",
    code: str = "",
    error: str = "",
) -> Response:
    cookie, settings = _attempt_cookie(worker), worker.config.settings
    project, return_url, *attempt = json.loads(cookie.read(request) or '["", ""]')
    mapped = list(dict.fromkeys(entry.project for entry in settings.oidc_groups))
    request_context.project = project if project in mapped else None
    try:
        if not attempt:
            raise oidc.not_accepted("This sign-in was not started in this browser, or took too long.")
        person = await worker.provider_threads.run(oidc.finish, settings, oidc.Attempt(*attempt), state, code, error)
        request_context.actor = person.name
        # `/` leads to the server's default project, which may have no groups mapped to it. `ctx login` names its own.
        wanted = [project] if project in mapped or return_url.startswith(f"/ui/{quote(project)}/login?") else mapped
        project = next((name for name in wanted if grant_for(settings.oidc_groups, name, person.groups)), project)
        await run_in_threadpool(_record, worker, person, project)
        if not grant_for(settings.oidc_groups, project, person.groups):
            raise no_group(settings, person)
    except Refusal as refusal:
        is_failed_login = refusal.problems[0].code == "unauthenticated"
        counted = (
            worker.authenticator.failed(request_context, *refusal.problems[0][1:3]) if is_failed_login else refusal
        )
        response = _refused(request, worker, request_context, counted, project, return_url)
    else:
        response = RedirectResponse(_safe_return_url(project, return_url), 303)
        await sessions.begin(worker, response, project, person.name, None, _mapped_groups(worker, person))
    cookie.write(response, settings, None)
    return response


@router.post("/ui/{project}/sign-out")
async def sign_out(request: Request, worker: WorkerFor, session: sessions.SessionFor) -> Response:
    response = RedirectResponse(f"{SIGN_IN}?{urlencode({'project': session.name})}", 303)
    await sessions.end(worker, request, response, session)
    return response


def _record(worker: Worker, person: Person, project: str) -> None:
    """Record the person's groups in every project, so that a lost group is revoked even if this sign-in is refused."""
    mapping, groups = worker.config.settings.oidc_groups, _mapped_groups(worker, person)
    for name in dict.fromkeys(entry.project for entry in mapping):
        grant = grant_for(mapping, name, groups)
        latest = person._replace(groups=groups, grant=grant or Grant(()))
        People(worker.database.transactions, name).record(latest, is_entering=name == project and grant is not None)


def _mapped_groups(worker: Worker, person: Person) -> tuple[str, ...]:
    return tuple(sorted({entry.group for entry in worker.config.settings.oidc_groups}.intersection(person.groups)))


def _attempt_cookie(worker: Worker) -> Cookie:
    if not (secret := worker.config.settings.oidc_client_secret):
        raise HTTPException(404)
    return Cookie("ctx_attempt", SIGN_IN, _ATTEMPT_SECONDS, secret.get_secret_value().encode())


def _refused(
    request: Request, worker: Worker, request_context: RequestContext, refusal: Refusal, project: str, return_url: str
) -> Response:
    if any(map(replies.is_store_failure, refusal.problems)):
        raise refusal
    request_context.refusal = refusal
    return _form(request, worker, project, return_url, replies.status_of(refusal), refusal.problems[0])


def _form(
    request: Request, worker: Worker, project: str, return_url: str, status: int = 200, problem: Problem | None = None
) -> Response:
    project = _valid_project(worker, project)
    return_url = _safe_return_url(project, return_url)
    provider = (
        worker.config.settings.oidc_issuer
        and f"{SIGN_IN}/provider?{urlencode({'project': project, 'next': return_url})}"
    )
    return page(request, "sign_in.html", status, wanted=project, back=return_url, provider=provider, problem=problem)


def _valid_project(worker: Worker, project: str) -> str:
    """Return the project name if it is valid, or else the default. A token pasted into this field is not echoed."""
    return project if PROJECT.fullmatch(project) and not token_in(project) else worker.config.project


def _safe_return_url(project: str, address: str) -> str:
    """Return the URL if it is one of the project's pages, or else the project's home page."""
    home = f"/ui/{quote(project)}/"
    is_plain = re.fullmatch(r"[!-\[\]-~]*", address) and ".." not in unquote(address.partition("?")[0]).split("/")
    return address if address.startswith(home) and is_plain and len(address) <= _MAX_RETURN_URL_LENGTH else home
