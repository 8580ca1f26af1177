"""Webhooks."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Path, Response
from pydantic import BaseModel, Field

from configsvc.server.api.fields import Input, Name, answer
from configsvc.server.http.dependencies import ProjectFor

router = APIRouter(tags=["webhooks"])

Event = Literal["request", "approve", "reject", "push", "rollback"]


class NewWebhook(Input):
    name: Name
    address: str = Field(min_length=1, max_length=2000, description="A URL, or `env:NAME` of the server.")
    events: list[Event] = Field([], max_length=100, description="Empty is all.")


class Webhook(BaseModel):
    name: str
    shown: str = Field(description="The address without its path.")
    events: list[Event]
    created: datetime
    creator: str
    waiting: int
    last_time: datetime | None
    last_outcome: str | None


class AddedWebhook(Webhook):
    secret: str


class Webhooks(BaseModel):
    webhooks: list[Webhook]


@router.get("/webhooks", response_model=Webhooks)
def webhooks(store: ProjectFor) -> Response:
    """Every webhook, and how its last delivery went."""
    return answer({"webhooks": [webhook.record() for webhook in store.webhooks.all()]})


@router.post("/webhooks", response_model=AddedWebhook, status_code=201)
def add_webhook(store: ProjectFor, new: NewWebhook) -> Response:
    """Tell an address of requests and publications. Only this answer holds the signing secret."""
    webhook, secret = store.webhooks.add(new.name, new.address, new.events, "")
    return answer(webhook.record() | {"secret": secret}, 201)


@router.delete("/webhooks/{name}", status_code=204)
def remove_webhook(store: ProjectFor, name: Annotated[str, Path(max_length=255)]) -> None:
    """Remove a webhook, with what it has yet to be told."""
    store.webhooks.remove(name, "")
