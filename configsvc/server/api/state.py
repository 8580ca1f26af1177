"""The routes that read, save and mend the state of jobs."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from configsvc.model.state import MAX_LISTED, StateChange, StateListing, StateOwner, StateQuery
from configsvc.server.api.inputs import LAST_REVISION, Input, Name
from configsvc.server.api.responses import respond, schema
from configsvc.server.api.runs import Run, TypedData
from configsvc.server.http.dependencies import ProjectFor
from configsvc.store import wire

router = APIRouter(tags=["state"])

_MAX_VARIABLES = 1000


class Owner(Input):
    environment: Name
    job: Name
    instance: Name | None = None
    customer: Name | None = None

    def owner(self) -> StateOwner:
        return StateOwner(self.environment, self.job, self.instance, self.customer)


class StateRead(Owner):
    revision: int | None = Field(None, ge=1, le=LAST_REVISION, description="The revision whose names these are.")


class StateFilter(Input):
    environment: Name | None = None
    job: Name | None = None
    instance: str | None = Field(None, max_length=255, description="If empty, only the state without an instance.")
    customer: str | None = Field(None, max_length=255, description="If empty, only the state without a customer.")
    name: Name | None = None
    history: bool = Field(False, description="Whether to list the earlier values too.")
    limit: int = Field(1000, ge=1, le=MAX_LISTED)


class ReturnedState(Input):
    name: Name
    value: TypedData
    replaces: int = Field(ge=0, lt=2**62, description="The version that the run started with, or 0.")


class StateSave(Input):
    report: Run
    changes: list[ReturnedState] = Field(min_length=1, max_length=_MAX_VARIABLES)


class StateSet(Owner):
    values: dict[Name, str] = Field(min_length=1, max_length=_MAX_VARIABLES, description="Each value as text.")


class StateReset(Owner):
    names: list[Name] = Field(min_length=1, max_length=_MAX_VARIABLES)


@router.get("/state", response_model=schema(StateListing))
def list_state(store: ProjectFor, wanted: Annotated[StateFilter, Query()]) -> Response:
    """List the state variables with their stored or starting values."""
    return respond(store.state.list(StateQuery(**dict(wanted))))


@router.get("/state/current", response_model=schema(wire.StateValues))
def read_state(store: ProjectFor, wanted: Annotated[StateRead, Query()]) -> Response:
    """Return the latest change to each of a job's state variables, as a runner needs it."""
    return respond(wire.StateValues(store.state.read(wanted.owner(), wanted.revision)))


@router.post("/state/save", response_model=schema(wire.StateValues))
def save_state(store: ProjectFor, given: StateSave) -> Response:
    """Record a run's success and save all its state. If others changed it meanwhile, save none and return theirs."""
    changes = [StateChange(**dict(change)) for change in given.changes]
    return respond(wire.StateValues(store.state.save(given.report.record(), changes, "")))


@router.post("/state/set", response_model=schema(StateListing))
def set_state(store: ProjectFor, given: StateSet) -> Response:
    """Give state variables new values, and return them with the values that they replace."""
    return respond(store.state.set(given.owner(), given.values, ""))


@router.post("/state/reset", response_model=schema(StateListing))
def reset_state(store: ProjectFor, given: StateReset) -> Response:
    """Give state variables their starting values again, and return them with the values that they replace."""
    return respond(store.state.reset(given.owner(), given.names, ""))
