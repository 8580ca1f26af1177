"""The routes for reporting and reading runs."""

from contextlib import suppress
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Query, Response
from pydantic import AfterValidator, AwareDatetime, Field

from configsvc.model import limits
from configsvc.model import runs as model
from configsvc.model.data import Data
from configsvc.model.problems import BadValue
from configsvc.model.rollouts import StagesBegun
from configsvc.resolve.parent_values import GIVEN, INHERIT
from configsvc.resolve.plan_json import data_from_json
from configsvc.server.api.inputs import LAST_REVISION, Input, Name
from configsvc.server.api.responses import respond, schema
from configsvc.server.http.dependencies import ProjectFor
from configsvc.store import wire
from configsvc.store.run_details import HOST_LENGTH, NAME_LENGTH, is_within_limits

router = APIRouter(tags=["runs"])


def _data(given: Any) -> Data:
    with suppress(TypeError, ValueError, ArithmeticError, RecursionError, BadValue):
        if is_within_limits(data := data_from_json(given)):
            return data
    raise ValueError("it is not a typed value within the limits")


TypedData = Annotated[Any, AfterValidator(_data), Field(description=wire.TYPED_DATA)]
RunId = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]
_Prefix = Annotated[str, Path(max_length=255, description="The run's ID, or its first four or more digits.")]
_Text = Annotated[str, Field(max_length=NAME_LENGTH)]
_Line = Annotated[int, Field(ge=1, lt=2**31)]
_Stage = Annotated[int, Field(ge=1, le=limits.ROLLOUT_STAGES)]


class RunInput(Input):
    source: Literal[model.SOURCES]  # type: ignore[valid-type]
    name: _Text
    value: TypedData = None
    omitted: Literal[model.OMISSIONS] | None = None  # type: ignore[valid-type]
    version: Annotated[int, Field(ge=0, lt=2**63, strict=True)] | _Text | None = None
    unset: bool = False
    file: _Text | None = None
    line: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    read_by: list[_Text] = Field([], max_length=100_000, description="Its readers, as `GROUP:NAME` or `jobs/JOB:NAME`.")


class RunResult(Input):
    values: dict[_Text, TypedData]
    omitted: list[_Text] = Field([], max_length=100_000)


class RunDelivery(Input):
    kind: Name = "env"
    prefix: _Text = ""
    upper: bool = False
    qualify: bool = False
    inherit: Literal[INHERIT] = GIVEN  # type: ignore[valid-type]
    mounts: list[Name] = Field(default=[], max_length=100, description="Each `--mount`, as NAME=FORMAT.")
    mount_dir_var: str = Field(default="", max_length=255)


class RunStages(Input):
    counts: dict[Name, _Stage] = Field({}, max_length=10_000)
    job: Name | None = None


class Details(Input):
    now: AwareDatetime
    inputs: list[RunInput] = Field([], max_length=100_000)
    results: list[RunResult] = Field([], max_length=100_000)
    more_results: int = Field(0, ge=0, lt=2**53)
    files: str | None = Field(None, pattern="^[0-9a-f]{1,1024}$")
    like: RunId | None = None
    delivery: RunDelivery = RunDelivery()
    incomplete: bool = False
    included: list[Name] = Field([], max_length=10_000)
    stages: RunStages | None = None

    def record(self) -> model.RunDetails:
        inputs = [model.Input(**dict(given)) for given in self.inputs]
        results = [model.Result(**dict(given)) for given in self.results]
        delivery = model.Delivery(**dict(self.delivery))
        stages = StagesBegun(tuple(self.stages.counts.items()), self.stages.job) if self.stages else None
        return model.RunDetails(**dict(self))._replace(inputs=inputs, results=results, delivery=delivery, stages=stages)


class Run(Input):
    environment: Name
    job: Name | None = None
    instance: Name | None = None
    customer: Name | None = None
    groups: list[Name] = Field([], max_length=1000)
    revision: int | None = Field(None, ge=1, le=LAST_REVISION, description="Null if the run read local files.")
    run: RunId | None = None
    parent: RunId | None = None
    line: _Line | None = Field(None, description="The row's line, with `--each`.")
    overridden: list[Name] = Field([], max_length=10_000)
    status: int | None = Field(None, ge=0, lt=2**32, description="The exit status. Null while it is running.")
    milliseconds: int | None = Field(None, ge=0, lt=2**53)
    problems: list[Name] = Field([], max_length=1000, description="The problem codes, if the run was refused.")
    host: str | None = Field(None, max_length=HOST_LENGTH)
    details: Details | None = Field(None, description="Null leaves those of an earlier report as they are.")
    lost_after: int | None = Field(
        None, ge=1, le=30 * 86_400, description="Seconds without a report until it counts as lost. Null means a day."
    )
    rollouts: dict[Name, _Stage] | None = Field(
        None, max_length=10_000, description="Each rollout whose values it got, with the number of stages begun."
    )

    def record(self) -> model.RunReport:
        return model.RunReport(**dict(self))._replace(details=self.details.record() if self.details else None)


class Runs(Input):
    runs: list[Run] = Field(min_length=1, max_length=1000)


class RunFilter(Input):
    environment: Name | None = None
    job: Name | None = None
    instance: Name | None = None
    customer: Name | None = None
    failed: bool = Field(False, description="Only the runs that failed, were refused or are lost.")
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    parent: RunId | None = None
    limit: int = Field(50, ge=1, le=model.MAX_LISTED)


class Retention(Input):
    days: int = Field(ge=1, le=model.MAX_KEEP_DAYS)


@router.post("/runs", status_code=204)
def record_runs(store: ProjectFor, given: Runs) -> None:
    """Record the starts, heartbeats and ends of jobs. Repeating a report that has an ID is harmless."""
    store.runs.record([run.record() for run in given.runs], "")


@router.get("/runs", response_model=schema(wire.RecordedRuns))
def runs(store: ProjectFor, wanted: Annotated[RunFilter, Query()]) -> Response:
    """List the runs within the token's scope, newest first, without their details."""
    return respond(wire.RecordedRuns(store.runs.list(model.RunQuery(**dict(wanted)))))


@router.get("/runs/{run}", response_model=schema(model.RecordedRun))
def run(store: ProjectFor, run: _Prefix) -> Response:
    """Get a run with its inputs and results."""
    return respond(store.runs.get(run))


@router.get("/runs/{run}/last-success", response_model=schema(wire.LastSuccess))
def last_success(store: ProjectFor, run: _Prefix) -> Response:
    """Get the newest success of the same selection that started before a run, or else the newest other one."""
    return respond(wire.LastSuccess(store.runs.last_success(run)))


@router.get("/run-retention", response_model=schema(wire.RunRetention))
def run_retention(store: ProjectFor) -> Response:
    """Get the number of days for which runs are kept."""
    return respond(wire.RunRetention(store.runs.days_kept()))


@router.post("/run-retention", status_code=204)
def keep_runs(store: ProjectFor, given: Retention) -> None:
    """Set the number of days for which runs are kept. Each job's last success is kept for good."""
    store.runs.keep(given.days, "")
