"""The routes for the progress of rollouts."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from configsvc.model.rollout_progress import EnvironmentProgress
from configsvc.model.rollouts import Pause
from configsvc.server.api.inputs import Input, Name
from configsvc.server.api.responses import respond, schema
from configsvc.server.http.dependencies import ProjectFor

router = APIRouter(tags=["rollouts"])


class ProgressFilter(Input):
    environment: Name
    with_runs: bool = Field(False, description="Count each rollout's runs, and include those without any progress.")


class PausedRollout(Input):
    environment: Name
    name: Name


@router.get("/rollouts", response_model=schema(EnvironmentProgress))
def rollout_progress(store: ProjectFor, wanted: Annotated[ProgressFilter, Query()]) -> Response:
    """Get the store's time, and the pauses and successes of an environment's rollouts."""
    return respond(store.rollouts.progress(wanted.environment, wanted.with_runs))


@router.post("/rollouts/resume", response_model=schema(Pause))
def resume_rollout(store: ProjectFor, given: PausedRollout) -> Response:
    """End a rollout's pause, and return it. The stages that are due begin at once."""
    return respond(store.rollouts.resume(given.environment, given.name, ""))
