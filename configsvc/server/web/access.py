"""The Access page, where admins manage tokens, protections and allowances.

A new token's text appears only in the response to the form that created it.
"""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from pydantic import BaseModel, Field

from configsvc.db.submissions import AlreadySubmitted
from configsvc.model.access import ROLES, Grant, Token, token_in
from configsvc.server.web.rendering import fingerprint, page, redirect
from configsvc.server.web.sessions import Session, Signed
from configsvc.server.web.submissions import Attempt, attempt
from configsvc.store.local.administration import token_hash
from configsvc.store.local.permissions import ADMINISTER, require

router = APIRouter(prefix="/ui/{project}/access")

Text = Annotated[str, Form()]


class NewToken(BaseModel):
    name: str = ""
    roles: list[str] = []
    environments: list[str] = []
    jobs: str = ""
    customers: str = ""
    days: int = Field(default=90, ge=0, le=36_500)
    """0 means that the token never expires."""

    @property
    def grant(self) -> Grant:
        jobs, customers = (tuple(filter(None, map(str.strip, text.split(",")))) for text in (self.jobs, self.customers))
        return Grant(tuple(self.roles), tuple(self.environments), jobs, customers)


@router.get("")
def access(request: Request, signed: Signed) -> Response:
    return _page(request, signed, Attempt())


@router.post("/tokens")
def create_token(request: Request, signed: Signed, form: Annotated[NewToken, Form()]) -> Response:
    """Create a token. A browser shows only the last response to a form, so a repeated form shows the same token."""
    require(signed.caller, ADMINISTER)
    lifetime, text = timedelta(days=form.days) if form.days else None, f"ctx_{signed.secret}"

    def find_token() -> Token | None:
        return signed.database.access(signed.name).state().tokens.get(token_hash(text))

    with attempt(request) as tried, suppress(AlreadySubmitted):
        signed.only_if(lambda: find_token() is None)
        signed.project.admin.create_token(form.name.strip(), form.grant, lifetime, _author(signed), signed.secret)
    if token := find_token():
        request.state.answers_repeat, request.scope["visit"].refusal = True, None
        tried = Attempt(context={"created": (token, text)})
    if tried.problems and not token_in(form.model_dump_json()):
        tried.context["form"] = form
    return _page(request, signed, tried)


@router.post("/revoke")
def revoke_token(request: Request, signed: Signed, name: Text = "", shown: Text = "") -> Response:
    def is_as_shown() -> bool:
        now = datetime.now(UTC)
        active = [token for token in signed.project.admin.tokens() if token.state(now) == "active"]
        return any(token.name == name and fingerprint(token.created.timestamp()) == shown for token in active)

    with attempt(request) as tried:
        signed.only_if(is_as_shown)
        signed.project.admin.revoke_token(name, _author(signed))
    return _respond(request, signed, tried, "revoked")


@router.post("/allow")
def allow(request: Request, signed: Signed, env: Text = "", pattern: Text = "") -> Response:
    signed.unconditionally()
    with attempt(request) as tried:
        signed.project.admin.allow(env, [pattern.strip()], _author(signed))
    return _respond(request, signed, tried, "allowed")


@router.post("/disallow")
def disallow(request: Request, signed: Signed, env: Text = "", pattern: Text = "") -> Response:
    with attempt(request) as tried:
        signed.only_if(lambda: (env, pattern) in signed.project.admin.allowances())
        signed.project.admin.disallow(env, [pattern], _author(signed))
    return _respond(request, signed, tried, "disallowed")


@router.post("/protect")
def protect(
    request: Request, signed: Signed, env: Text = "", approvals: Annotated[int, Form()] = 1, shown: Text = ""
) -> Response:
    require(signed.caller, ADMINISTER)
    with attempt(request) as tried:
        signed.only_if(lambda: fingerprint(signed.project.changes.protections()) == shown)
        signed.project.changes.protect(env, approvals, _author(signed))
    return _respond(request, signed, tried, "protected")


def _author(signed: Session) -> str:
    return signed.caller.name or ""


def _respond(request: Request, signed: Session, tried: Attempt, done: str) -> Response:
    return _page(request, signed, tried) if tried.problems else redirect(request, "access", done=done)


def _page(request: Request, signed: Session, tried: Attempt) -> Response:
    require(signed.caller, ADMINISTER)
    store, now = signed.project, datetime.now(UTC)
    names = store.opened().snapshot.environment_names.values() if store.head() else ()
    return page(
        request,
        "access.html",
        tried.status,
        now=now,
        roles=ROLES,
        environments=list(names),
        tokens=sorted(store.admin.tokens(), key=lambda token: (token.state(now) != "active", token.name)),
        allowances=store.admin.allowances(),
        protections=store.changes.protections(),
        problems=tried.problems,
        **{"created": None, "form": NewToken(roles=["viewer"])} | tried.context,
    )
