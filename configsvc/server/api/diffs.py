"""The route that compares published revisions or environments. It opens only documents that the token may see."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import AwareDatetime

from configsvc.commands.diff import Side, between
from configsvc.commands.shared.stores import stored
from configsvc.commands.shared.times import time_of
from configsvc.documents.contents import InMemory
from configsvc.documents.snapshot import Snapshot
from configsvc.model.diff import Diff
from configsvc.model.rollouts import StagesBegun
from configsvc.review.diff.markdown import markdown
from configsvc.review.diff.rollout_timing import StageReader, stage_reader
from configsvc.server.api.inputs import Name
from configsvc.server.api.responses import respond, schema
from configsvc.server.http.dependencies import CallerFor, ProjectFor
from configsvc.store.local.permissions import VIEW, require
from configsvc.store.local.project import Project

router = APIRouter(tags=["history"])

SideText = Annotated[
    str, Query(min_length=1, max_length=512, description="`Env`, `Env@VERSION` or `@VERSION`. `@0` is empty.")
]


@router.get("/diff", response_model=schema(Diff), responses={200: {"content": {"text/markdown": {}}}})
def diff(
    store: ProjectFor,
    caller: CallerFor,
    old: SideText,
    new: SideText = "@head",
    job: Name | None = None,
    now: Annotated[
        AwareDatetime | None, Query(description="Compare what runs get at this time. `Env@now` stays at the present.")
    ] = None,
    output: Annotated[Literal["json", "markdown"], Query(alias="format")] = "json",
) -> Response:
    """Compare what runners would get on two sides, as `ctx diff` does. No secret is read."""
    sides = [side._replace(version=side.version or "head") for side in map(Side.parse, (old, new))]

    def stages(version: str | None, when: datetime | None) -> StageReader:
        def read(snapshot: Snapshot, environment: str) -> tuple[StagesBegun, datetime]:
            found = store.rollouts.progress(environment)
            return stage_reader(lambda _: found, when or time_of(version, found.now))(snapshot, environment)

        return read

    for side in sides:
        require(caller, VIEW, side.environment)
    compared = between(sides, lambda version: _open(store, version or "head"), stages, job=job, now=now)
    if output == "json":
        return respond(compared.diff)
    return Response(markdown(*compared).encode(errors="replace"), media_type="text/markdown")


def _open(store: Project, version: str) -> tuple[Snapshot, str]:
    if version == "0":
        return Snapshot(InMemory({})), "@nothing"
    number = store.revision(version).number
    return stored(store, number), f"@{number}"
