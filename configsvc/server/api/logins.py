"""The routes of `ctx login`, `ctx logout` and `ctx whoami`."""

from typing import Literal

from fastapi import APIRouter, Response
from pydantic import Field

from configsvc.model.access import PERSON, WORKLOAD
from configsvc.model.browser_login import LOGIN_PREFIX, Identity, Login, LoginPage
from configsvc.server.api.inputs import Input
from configsvc.server.api.responses import respond, schema
from configsvc.server.auth.tokens import PROJECT
from configsvc.server.http import replies
from configsvc.server.http.dependencies import CallerFor, RequestContextFor, WorkerFor

router = APIRouter(tags=["access"])


class Redemption(Input):
    code: str = Field(pattern=r"^[A-Za-z0-9._-]{1,128}$", description="The one-time code from the browser.")
    verifier: str = Field(pattern=r"^[A-Za-z0-9._~-]{43,128}$", description="The code verifier of RFC 7636.")


@router.get("/login", response_model=schema(LoginPage))
async def login_page(project: str, worker: WorkerFor) -> Response:
    """Say where people sign in. This needs no token, and the answer is the same for every project."""
    return respond(LoginPage(worker.logins.public_url))


@router.post("/login", response_model=schema(Login), status_code=201)
async def log_in(project: str, given: Redemption, worker: WorkerFor, request_context: RequestContextFor) -> Response:
    """Exchange the code of a confirmed login for the person's credential. This needs no token."""
    login = await worker.logins.redeem(project, given.code, given.verifier) if PROJECT.fullmatch(project) else None
    if login is None:
        message = "The code has expired, was used already, or is for another `ctx login`."
        raise worker.authenticator.failed(request_context, message, "Run `ctx login` again, and open its new link.")
    request_context.project, request_context.actor = project, login.name
    return respond(login, 201)


@router.post("/logout", status_code=204)
def log_out(project: str, caller: CallerFor, worker: WorkerFor, request_context: RequestContextFor) -> None:
    """End the login whose credential this request has, on every replica."""
    if not (request_context.token.startswith(LOGIN_PREFIX) and caller.name):
        raise replies.bad_request("This credential is not from `ctx login`.", "An admin can revoke it.")
    worker.logins.end(project, request_context.token, caller.name)


@router.get("/whoami", response_model=schema(Identity))
async def whoami(_caller: CallerFor, request_context: RequestContextFor) -> Response:
    """Describe the caller: a token, a person or a workload."""
    credential = request_context.credential
    assert credential
    return respond(Identity(credential.name, _kind(credential.name), credential.grant, credential.expires))


def _kind(name: str) -> Literal["token", "person", "workload"]:
    return "person" if name.startswith(PERSON) else "workload" if name.startswith(WORKLOAD) else "token"
