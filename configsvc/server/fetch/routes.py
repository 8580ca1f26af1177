"""The routes that runners use: /context, /plan, /references and /renewals.

The middleware answers a valid GET or POST for references itself, for speed, with the same models and the same handler.
"""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response

from configsvc.server.fetch.parameters import (
    ContextBody,
    ContextQuery,
    PlanQuery,
    ReferencesBody,
    RenewalBody,
    parameters,
    read_inputs,
)
from configsvc.server.http.dependencies import CallerFor, RequestContextFor, WorkerFor


def _object(**members: dict[str, Any]) -> dict[str, Any]:
    return {"schema": {"type": "object", "required": [*members], "properties": members}}


_TEXT, _LIST, _OBJECT = {"type": "string"}, {"type": "array"}, {"type": "object"}
_COMMON_FIELDS = {"project": _TEXT, "environment": _TEXT, "revision": {"type": "integer"}}
_UNCHANGED = {"description": "The ETag matches If-None-Match, and did not change during the wait."}
_ENVELOPE = _object(**_COMMON_FIELDS, values=_OBJECT, secrets=_LIST | {"items": _TEXT})["schema"]
_CONTEXT: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "The context as JSON, or in the requested `format`.",
        "content": {
            "application/json": {"schema": {"anyOf": [_ENVELOPE, _OBJECT]}},
            "text/plain": {},
            "application/yaml": {},
        },
    },
    304: _UNCHANGED,
}


async def _check_request(
    request: Request, _caller: CallerFor, if_none_match: Annotated[str | None, Header()] = None
) -> None:
    """Authenticate, then refuse repeated parameters. FastAPI would silently use the last of two `job` values."""
    parameters(request.scope["query_string"])


router = APIRouter(
    prefix="/v1/projects/{project}/environments/{env}", tags=["runners"], dependencies=[Depends(_check_request)]
)


@router.get("/context", response_class=Response, responses=_CONTEXT)
async def context(
    project: str,
    env: str,
    query: Annotated[ContextQuery, Query()],
    worker: WorkerFor,
    request_context: RequestContextFor,
) -> Response:
    """Return the resolved and validated context, including its secrets."""
    return (await worker.fetches.fetch(request_context, query.to_request(project, env), query.wait)).response()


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
    request_context: RequestContextFor,
    request: Request,
) -> Response:
    """Return the context, using the values, OS variables and files that the runner sends."""
    posted = await asyncio.to_thread(read_inputs, await request.body())
    return (await worker.fetches.fetch(request_context, query.to_request(project, env), query.wait, posted)).response()


@router.get(
    "/plan",
    response_class=Response,
    responses={
        200: {"content": {"application/json": _object(**_COMMON_FIELDS, plan=_OBJECT, served=_LIST)}},
        304: _UNCHANGED,
    },
)
async def plan(
    project: str, env: str, query: Annotated[PlanQuery, Query()], worker: WorkerFor, request_context: RequestContextFor
) -> Response:
    """Return the definitions that `ctx` or the SDK resolves on the runner, and the references that the server reads.

    With the header `Prefer: readings`, those that create no credentials come back read, in `readings`. With
    `Prefer: view`, a caller who may view but not fetch gets a plan that is marked `view_only`, and nothing is read.
    """
    return (await worker.fetches.fetch(request_context, query.to_request(project, env), query.wait)).response()


@router.post(
    "/references", response_class=Response, responses={200: {"content": {"application/json": _object(readings=_LIST)}}}
)
async def references(
    project: str, env: str, body: ReferencesBody, worker: WorkerFor, request_context: RequestContextFor
) -> Response:
    """Read a plan's served references. Without `leases`, those that would create credentials are left out."""
    reply = await worker.references.read(request_context, body.to_request(project, env), body.wanted(), body.leases)
    return reply.response()


@router.post("/renewals", response_class=Response, responses={200: {"content": {"application/json": _object()}}})
async def renewals(
    project: str, env: str, body: RenewalBody, worker: WorkerFor, request_context: RequestContextFor
) -> Response:
    """Renew credentials that the server read for this token. Return `seconds` and `limit`, or Vault's `problem`."""
    return (await worker.references.renew(request_context, project, env, body.ticket)).response()
