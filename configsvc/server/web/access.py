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
from configsvc.server.web.sessions import Session, SessionFor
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
def access(request: Request, session: SessionFor) -> Response:
    return _page(request, session, Attempt())


@router.post("/tokens")
def create_token(request: Request, session: SessionFor, form: Annotated[NewToken, Form()]) -> Response:
    """Create a token. A browser shows only the last response to a form, so a repeated form shows the same token."""
    require(session.caller, ADMINISTER)
    lifetime, text = timedelta(days=form.days) if form.days else None, f"ctx_{session.secret}"

    def find_token() -> Token | None:
        return session.database.access(session.name).state().tokens.get(token_hash(text))

    with attempt(request) as result, suppress(AlreadySubmitted):
        session.only_if(lambda: find_token() is None)
        session.project.admin.create_token(form.name.strip(), form.grant, lifetime, _author(session), session.secret)
    if token := find_token():
        request.state.answers_repeat, request.scope["request_context"].refusal = True, None
        result = Attempt(context={"created": (token, text)})
    if result.problems and not token_in(form.model_dump_json()):
        result.context["form"] = form
    return _page(request, session, result)


@router.post("/revoke")
def revoke_token(request: Request, session: SessionFor, name: Text = "", shown: Text = "") -> Response:
    def is_as_shown() -> bool:
        now = datetime.now(UTC)
        active = [token for token in session.project.admin.tokens() if token.state(now) == "active"]
        return any(token.name == name and fingerprint(token.created.timestamp()) == shown for token in active)

    with attempt(request) as result:
        session.only_if(is_as_shown)
        session.project.admin.revoke_token(name, _author(session))
    return _respond(request, session, result, "revoked")


@router.post("/allow")
def allow(request: Request, session: SessionFor, env: Text = "", pattern: Text = "") -> Response:
    session.unconditionally()
    with attempt(request) as result:
        session.project.admin.allow(env, [pattern.strip()], _author(session))
    return _respond(request, session, result, "allowed")


@router.post("/disallow")
def disallow(request: Request, session: SessionFor, env: Text = "", pattern: Text = "") -> Response:
    with attempt(request) as result:
        session.only_if(lambda: (env, pattern) in session.project.admin.allowances())
        session.project.admin.disallow(env, [pattern], _author(session))
    return _respond(request, session, result, "disallowed")


@router.post("/protect")
def protect(
    request: Request, session: SessionFor, env: Text = "", approvals: Annotated[int, Form()] = 1, shown: Text = ""
) -> Response:
    require(session.caller, ADMINISTER)
    with attempt(request) as result:
        session.only_if(lambda: fingerprint(session.project.changes.protections()) == shown)
        session.project.changes.protect(env, approvals, _author(session))
    return _respond(request, session, result, "protected")


def _author(session: Session) -> str:
    return session.caller.name or ""


def _respond(request: Request, session: Session, result: Attempt, done: str) -> Response:
    return _page(request, session, result) if result.problems else redirect(request, "access", done=done)


def _page(request: Request, session: Session, result: Attempt) -> Response:
    require(session.caller, ADMINISTER)
    store, now = session.project, datetime.now(UTC)
    names = store.open_revision().snapshot.environment_names.values() if store.head() else ()
    return page(
        request,
        "access.html",
        result.status,
        now=now,
        roles=ROLES,
        environments=list(names),
        tokens=sorted(store.admin.tokens(), key=lambda token: (token.state(now) != "active", token.name)),
        allowances=store.admin.allowances(),
        protections=store.changes.protections(),
        problems=result.problems,
        **{"created": None, "form": NewToken(roles=["viewer"])} | result.context,
    )
