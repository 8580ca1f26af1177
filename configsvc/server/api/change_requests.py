"""The routes for protected environments and change requests. The author of each action is the token."""

from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Response
from pydantic import Field

from configsvc.model.change_requests import (
    MAX_APPROVALS,
    MAX_COMMENT_LENGTH,
    MAX_LISTED_REQUESTS,
    MAX_REQUEST_ID,
    ChangeRequest,
)
from configsvc.server.api.inputs import Input, Name
from configsvc.server.api.responses import respond, schema
from configsvc.server.http.dependencies import ProjectFor
from configsvc.store import wire

router = APIRouter(tags=["approvals"])

Id = Annotated[int, Path(ge=1, le=MAX_REQUEST_ID)]


class Protecting(Input):
    environment: Name
    approvals: int = Field(1, ge=0, le=MAX_APPROVALS, description="0 removes the protection.")


class RequestFilter(Input):
    state: Literal["open", "approved", "rejected", "replaced"] | None = None
    limit: int = Field(50, ge=1, le=MAX_LISTED_REQUESTS)


class Approving(Input):
    effect: str | None = Field(
        None, max_length=64, description="The digest of the reviewed effect. Null means the effect first pushed."
    )


class Rejecting(Input):
    reason: str = Field("", max_length=MAX_COMMENT_LENGTH)


class Commenting(Input):
    text: str = Field(min_length=1, max_length=MAX_COMMENT_LENGTH)


@router.get("/protections", response_model=schema(wire.Protections))
def protections(store: ProjectFor) -> Response:
    """List the protected environments."""
    return respond(wire.Protections(store.changes.protections()))


@router.post("/protections", status_code=204)
def protect(store: ProjectFor, given: Protecting) -> None:
    """Require approvals for changes to an environment, or remove that protection."""
    store.changes.protect(given.environment, given.approvals, "")


@router.get("/changes", response_model=schema(wire.ChangeRequests))
def list_changes(store: ProjectFor, given: Annotated[RequestFilter, Query()]) -> Response:
    """List change requests, newest first."""
    return respond(wire.ChangeRequests(store.changes.list(given.state, given.limit)))


@router.get("/changes/{id}", response_model=schema(wire.Review))
def get_change(store: ProjectFor, id: Id) -> Response:
    """Get one request, with its effect and its problems on the current head."""
    return respond(wire.Review(*store.changes.get(id)))


@router.post("/changes/{id}/approve", response_model=schema(wire.Review))
def approve(store: ProjectFor, id: Id, given: Approving | None = None) -> Response:
    """Approve one effect. The last approval needed publishes it. The status is 409 if the effect has changed."""
    return respond(wire.Review(*store.changes.approve(id, given.effect if given else None, "")))


@router.post("/changes/{id}/reject", response_model=schema(ChangeRequest))
def reject(store: ProjectFor, id: Id, given: Rejecting | None = None) -> Response:
    """Close a request without publishing it. Its author may withdraw it in this way."""
    return respond(store.changes.reject(id, given.reason if given else "", ""))


@router.post("/changes/{id}/comments", response_model=schema(ChangeRequest))
def comment(store: ProjectFor, id: Id, given: Commenting) -> Response:
    """Add a comment."""
    return respond(store.changes.comment(id, given.text, ""))
