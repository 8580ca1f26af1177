"""The routes that list, add and remove trusts."""

from typing import Annotated, Literal

from fastapi import APIRouter, Path, Response
from pydantic import Field

from configsvc.model.access import Grant
from configsvc.model.trusts import MAX_CLAIMS, MAX_FILE_LENGTH, MAX_TEXT_LENGTH, Accepted, Trust
from configsvc.server.api.access import Scope
from configsvc.server.api.inputs import Input, Name
from configsvc.server.api.responses import respond, schema
from configsvc.server.http.dependencies import ProjectFor
from configsvc.store import wire

router = APIRouter(tags=["access"])

_Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH)]


class NewTrust(Input):
    name: Name
    issuer: _Text
    audience: _Text
    claims: dict[_Text, _Text] = Field(max_length=MAX_CLAIMS, description="Each claim's pattern. `*` is any text.")
    ca: str | None = Field(None, max_length=MAX_FILE_LENGTH, description="PEM certificates for the issuer's address.")
    keys: str | None = Field(None, max_length=MAX_FILE_LENGTH, description="A JWK Set to use instead of the issuer's.")
    roles: list[Literal["runner", "viewer", "editor", "approver", "admin"]] = Field(min_length=1, max_length=100)
    environments: Scope = Field([])
    jobs: Scope = Field([])
    customers: Scope = Field([])


@router.get("/trusts", response_model=schema(wire.Trusts))
def trusts(store: ProjectFor) -> Response:
    """List the trusts, which let workloads log in with their platform's JWTs."""
    return respond(wire.Trusts(store.trusts.all()))


@router.post("/trusts", response_model=schema(Trust), status_code=201)
def add_trust(store: ProjectFor, new: NewTrust) -> Response:
    """Accept the JWTs that have this issuer, audience and claims as bearer tokens."""
    accepted = Accepted(new.issuer, new.audience, new.claims, new.ca, new.keys)
    grant = Grant(tuple(new.roles), tuple(new.environments), tuple(new.jobs), tuple(new.customers))
    return respond(store.trusts.add(new.name, accepted, grant, ""), 201)


@router.delete("/trusts/{name}", status_code=204)
def remove_trust(store: ProjectFor, name: Annotated[str, Path(max_length=255)]) -> None:
    """Remove a trust on every replica."""
    store.trusts.remove(name, "")
