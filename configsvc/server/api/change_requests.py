"""Protected environments and change requests. Whoever acts is the token."""

from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Response
from pydantic import Field

from configsvc.model.change_requests import LAST_REQUEST, LONGEST_COMMENT, MOST_APPROVALS, MOST_LISTED
from configsvc.server.api import shapes
from configsvc.server.api.fields import Input, Name, answer
from configsvc.server.http.dependencies import ProjectFor
from configsvc.store.wire import request_record

router = APIRouter(tags=["approvals"])

Id = Annotated[int, Path(ge=1, le=LAST_REQUEST)]


class Protecting(Input):
    environment: Name
    approvals: int = Field(1, ge=0, le=MOST_APPROVALS, description="0 lifts the protection.")


class RequestFilter(Input):
    state: Literal["open", "approved", "rejected", "replaced"] | None = None
    limit: int = Field(50, ge=1, le=MOST_LISTED)


class Approving(Input):
    effect: str | None = Field(None, max_length=64, description="The one reviewed. Null is the one first pushed.")


class Rejecting(Input):
    reason: str = Field("", max_length=LONGEST_COMMENT)


class Commenting(Input):
    text: str = Field(min_length=1, max_length=LONGEST_COMMENT)


@router.get("/protections", response_model=shapes.Protections)
def protections(store: ProjectFor) -> Response:
    """The protected environments."""
    return answer({"protections": [item._asdict() for item in store.changes.protections()]})


@router.post("/protections", status_code=204)
def protect(store: ProjectFor, given: Protecting) -> None:
    """Make changes to an environment wait for approval, or lift that."""
    store.changes.protect(given.environment, given.approvals, "")


@router.get("/changes", response_model=shapes.ChangeRequests)
def list_changes(store: ProjectFor, given: Annotated[RequestFilter, Query()]) -> Response:
    """Change requests, the newest first."""
    return answer({"requests": [item.record() for item in store.changes.list(given.state, given.limit)]})


@router.get("/changes/{id}", response_model=shapes.Review)
def get_change(store: ProjectFor, id: Id) -> Response:
    """One request, with its effect and its problems on the current head."""
    return answer(request_record(store.changes.get(id)))


@router.post("/changes/{id}/approve", response_model=shapes.Review)
def approve(store: ProjectFor, id: Id, given: Approving | None = None) -> Response:
    """Approve one effect. The last approval that is needed publishes it. It is a 409 if the effect is another now."""
    return answer(request_record(store.changes.approve(id, given.effect if given else None, "")))


@router.post("/changes/{id}/reject", response_model=shapes.ChangeRequest)
def reject(store: ProjectFor, id: Id, given: Rejecting | None = None) -> Response:
    """Close a request without publishing it. Its author may withdraw it in this way."""
    return answer(store.changes.reject(id, given.reason if given else "", "").record())


@router.post("/changes/{id}/comments", response_model=shapes.ChangeRequest)
def comment(store: ProjectFor, id: Id, given: Commenting) -> Response:
    """Add a comment."""
    return answer(store.changes.comment(id, given.text, "").record())
