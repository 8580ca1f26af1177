"""The routes that list, add and remove webhooks."""

from typing import Annotated, Literal

from fastapi import APIRouter, Path, Response
from pydantic import Field

from configsvc.server.api.inputs import Input, Name
from configsvc.server.api.responses import respond, schema
from configsvc.server.http.dependencies import ProjectFor
from configsvc.store import wire

router = APIRouter(tags=["webhooks"])

Event = Literal["request", "approve", "reject", "push", "rollback"]


class NewWebhook(Input):
    name: Name
    address: str = Field(min_length=1, max_length=2000, description="A URL, or `env:NAME` for a server's OS variable.")
    events: list[Event] = Field([], max_length=100, description="An empty list means all events.")


@router.get("/webhooks", response_model=schema(wire.Webhooks))
def webhooks(store: ProjectFor) -> Response:
    """List the webhooks, each with the result of its last delivery."""
    return respond(wire.Webhooks(store.webhooks.all()))


@router.post("/webhooks", response_model=schema(wire.AddedWebhook), status_code=201)
def add_webhook(store: ProjectFor, new: NewWebhook) -> Response:
    """Notify an address of change requests and new revisions. The signing secret is shown only in this response."""
    return respond(wire.AddedWebhook(*store.webhooks.add(new.name, new.address, new.events, "")), 201)


@router.delete("/webhooks/{name}", status_code=204)
def remove_webhook(store: ProjectFor, name: Annotated[str, Path(max_length=255)]) -> None:
    """Remove a webhook and its undelivered events."""
    store.webhooks.remove(name, "")
