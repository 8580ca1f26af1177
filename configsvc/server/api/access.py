"""The routes for tokens, allowances and the audit log."""

from datetime import timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Response
from pydantic import AwareDatetime, Field

from configsvc.model.access import AuditQuery, Grant, Revocation, RotatedToken
from configsvc.server.api.inputs import LAST_REVISION, Input, Name
from configsvc.server.api.responses import respond, schema
from configsvc.server.http.dependencies import ProjectFor
from configsvc.store import wire

router = APIRouter(tags=["access"])

_DAY = 86_400

Scope = Annotated[list[Name], Field(max_length=1000, description="An empty list means no restriction.")]


class NewToken(Input):
    name: Name
    roles: list[Literal["runner", "viewer", "editor", "approver", "admin"]] = Field(min_length=1, max_length=100)
    environments: Scope = Field([])
    jobs: Scope = Field([])
    customers: Scope = Field([])
    expires_in: int | None = Field(90 * _DAY, ge=1, le=36_500 * _DAY, description="In seconds. Null means never.")


class Rotation(Input):
    name: Name
    overlap: int = Field(_DAY, ge=0, le=36_500 * _DAY, description="For how many seconds the old token still works.")


class Revoking(Input):
    token: str = Field(min_length=1, max_length=4096, description="The token's name or its text.")


class Patterns(Input):
    environment: Name
    patterns: list[Annotated[str, Field(min_length=1, max_length=1024)]] = Field(min_length=1, max_length=1000)


class AuditFilter(Input):
    environment: Name | None = None
    job: Name | None = None
    customer: Name | None = None
    actor: Name | None = None
    action: str | None = Field(None, pattern="^[a-z-]{1,40}$")
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    limit: int = Field(100, ge=1, le=10_000)
    first_revision: int | None = Field(None, ge=1, le=LAST_REVISION)
    last_revision: int | None = Field(None, ge=1, le=LAST_REVISION)


@router.get("/tokens", response_model=schema(wire.Tokens))
def tokens(store: ProjectFor) -> Response:
    """List all tokens, including expired and revoked ones, without their text."""
    return respond(wire.Tokens(store.admin.tokens()))


@router.post("/tokens", response_model=schema(wire.CreatedToken), status_code=201)
def create_token(store: ProjectFor, new: NewToken) -> Response:
    """Create a token. Its text is shown only in this response."""
    grant = Grant(tuple(new.roles), tuple(new.environments), tuple(new.jobs), tuple(new.customers))
    life = timedelta(seconds=new.expires_in) if new.expires_in else None
    return respond(wire.CreatedToken(*store.admin.create_token(new.name, grant, life, "")), 201)


@router.post("/rotations", response_model=schema(RotatedToken), status_code=201)
def rotate_token(store: ProjectFor, given: Rotation) -> Response:
    """Replace a token by one with the same name, grant and lifetime. Its text is shown only in this response."""
    return respond(store.admin.rotate_token(given.name, timedelta(seconds=given.overlap), ""), 201)


@router.delete("/tokens/{name}", status_code=204)
def revoke_token(store: ProjectFor, name: Annotated[str, Path(max_length=255)]) -> None:
    """Revoke a token on every replica."""
    store.admin.revoke_token(name, "")


@router.post("/revocations", response_model=schema(Revocation))
def revoke(store: ProjectFor, given: Revoking) -> Response:
    """Revoke a token by its name or its text. It is sent in the body, because a token must not be in a URL."""
    return respond(store.admin.revoke_token(given.token, ""))


@router.get("/allowances", response_model=schema(wire.Allowances))
def allowances(store: ProjectFor) -> Response:
    """List the patterns of references that the server may read."""
    return respond(wire.Allowances(store.admin.allowances()))


@router.post("/allowances", status_code=204)
def allow(store: ProjectFor, given: Patterns) -> None:
    """Let the server read these references for an environment."""
    store.admin.allow(given.environment, given.patterns, "")


@router.delete("/allowances", status_code=204)
def disallow(store: ProjectFor, given: Annotated[Patterns, Query()]) -> None:
    """Remove these patterns from an environment's allowances."""
    store.admin.disallow(given.environment, given.patterns, "")


@router.get("/audit", response_model=schema(wire.Audit))
def audit(store: ProjectFor, wanted: Annotated[AuditFilter, Query()]) -> Response:
    """List who changed and who fetched what, newest first."""
    return respond(wire.Audit(store.admin.audit(AuditQuery(**dict(wanted)))))
