"""The routes that let jobs' state follow a rename."""

from typing import Literal

from fastapi import APIRouter, Response
from pydantic import Field

from configsvc.model.state_renames import StateRename, StoredNames
from configsvc.server.api.inputs import Input, Name
from configsvc.server.api.responses import respond, schema
from configsvc.server.http.dependencies import ProjectFor
from configsvc.store import wire

router = APIRouter(tags=["state"])


class Rename(Input):
    kind: Literal["environment", "job", "customer", "variable", "instance"]
    old: Name
    new: Name
    within: str = Field(
        "",
        max_length=511,
        description="The environment of a customer, the job of a variable, or ENVIRONMENT/JOB for an instance.",
    )

    def record(self) -> StateRename:
        return StateRename(self.kind, self.old, self.new, self.within)


class Renames(Input):
    renames: list[Rename] = Field(min_length=1, max_length=1000)


@router.get("/renames", response_model=schema(StoredNames))
def renames(store: ProjectFor) -> Response:
    """List the renames that wait to be published, and the names under which state is stored."""
    return respond(store.renames.names())


@router.post("/renames", status_code=204)
def register_renames(store: ProjectFor, given: Renames) -> None:
    """Register renames. The state moves with the revision in which the old name is gone and the new one has come."""
    store.renames.register([rename.record() for rename in given.renames], "")


@router.post("/renames/cancel", status_code=204)
def cancel_rename(store: ProjectFor, rename: Rename) -> None:
    """Forget a registered rename. If there is none, let a push replace the old name without moving its state."""
    store.renames.cancel(rename.record(), "")


@router.post("/state/move", response_model=schema(wire.MovedState))
def move_state(store: ProjectFor, rename: Rename) -> Response:
    """Move the state that a published rename by hand left behind."""
    return respond(wire.MovedState(store.renames.move(rename.record(), "")))
