"""The routes that runners use. The front answers a well-formed GET itself, by the same models and the same code."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response

from configsvc.model.definitions import Reference
from configsvc.server.fetch.parameters import (
    ContextBody,
    ContextQuery,
    PlanQuery,
    ReferencesBody,
    RenewalBody,
    parameters,
    read_inputs,
)
from configsvc.server.http.dependencies import CallerFor, VisitFor, WorkerFor


def _object(**members: dict[str, Any]) -> dict[str, Any]:
    return {"schema": {"type": "object", "required": [*members], "properties": members}}


_TEXT, _LIST, _OBJECT = {"type": "string"}, {"type": "array"}, {"type": "object"}
_WHOSE = {"project": _TEXT, "environment": _TEXT, "revision": {"type": "integer"}}
_UNCHANGED = {"description": "It is what If-None-Match names, and stayed so during the wait."}
_ENVELOPE = _object(**_WHOSE, values=_OBJECT, secrets=_LIST | {"items": _TEXT})["schema"]
_CONTEXT: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "The context, or with `format` the export's bytes.",
        "content": {
            "application/json": {"schema": {"anyOf": [_ENVELOPE, _OBJECT]}},
            "text/plain": {},
            "application/yaml": {},
        },
    },
    304: _UNCHANGED,
}


async def _checked(request: Request, _caller: CallerFor, if_none_match: Annotated[str | None, Header()] = None) -> None:
    """Authenticates first. FastAPI would let the last of two `job`s win."""
    parameters(request.scope["query_string"])


router = APIRouter(
    prefix="/v1/projects/{project}/environments/{env}", tags=["runners"], dependencies=[Depends(_checked)]
)


@router.get("/context", response_class=Response, responses=_CONTEXT)
async def context(
    project: str, env: str, query: Annotated[ContextQuery, Query()], worker: WorkerFor, visit: VisitFor
) -> Response:
    """The resolved, validated context, secrets included."""
    return (await worker.fetches.fetch(visit, query.ask(project, env), query.wait)).response()


@router.post(
    "/context",
    response_class=Response,
    responses=_CONTEXT,
    openapi_extra={"requestBody": {"content": {"application/json": {"schema": ContextBody.model_json_schema()}}}},
)
async def context_with_inputs(
    project: str,
    env: str,
    query: Annotated[ContextQuery, Query()],
    worker: WorkerFor,
    visit: VisitFor,
    request: Request,
) -> Response:
    """The same, for a runner that brings its own values, OS variables and files."""
    given = await asyncio.to_thread(read_inputs, await request.body())
    return (await worker.fetches.fetch(visit, query.ask(project, env), query.wait, given)).response()


@router.get(
    "/plan",
    response_class=Response,
    responses={200: {"content": {"application/json": _object(**_WHOSE, plan=_OBJECT, served=_LIST)}}, 304: _UNCHANGED},
)
async def plan(
    project: str, env: str, query: Annotated[PlanQuery, Query()], worker: WorkerFor, visit: VisitFor
) -> Response:
    """The definitions that `ctx` and the SDK finish on the runner, and the references that the server will read."""
    return (await worker.fetches.fetch(visit, query.ask(project, env), query.wait)).response()


@router.post(
    "/references", response_class=Response, responses={200: {"content": {"application/json": _object(readings=_LIST)}}}
)
async def references(project: str, env: str, body: ReferencesBody, worker: WorkerFor, visit: VisitFor) -> Response:
    """What a plan's served references hold. Without `leases`, one that would create credentials is left out."""
    wanted = list(dict.fromkeys(Reference(item.kind, item.target, item.version) for item in body.references))
    return (await worker.references.read(visit, body.ask(project, env), wanted, body.leases)).response()


@router.post("/renewals", response_class=Response, responses={200: {"content": {"application/json": _object()}}})
async def renewals(project: str, env: str, body: RenewalBody, worker: WorkerFor, visit: VisitFor) -> Response:
    """Extends credentials that the server read for this token. Gives `seconds` and `limit`, or Vault's `problem`."""
    return (await worker.references.renew(visit, project, env, body.ticket)).response()
