"""FastAPI dependencies for the routes. `CallerFor` and `ProjectFor` authenticate for the `{project}` in the path."""

from functools import partial
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from configsvc.db.database import Database
from configsvc.model.access import Caller
from configsvc.server.auth.oidc_groups import grant_for
from configsvc.server.http.request_context import RequestContext
from configsvc.server.worker import Worker
from configsvc.store.local.project import Project

BEARER = Depends(HTTPBearer(scheme_name="token", description="From `ctx token create`.", auto_error=False))
"""This only describes the scheme for OpenAPI. RequestContext reads the token."""


async def _worker(request: Request) -> Worker:
    worker: Worker = request.app.state.worker
    return worker


async def _request_context(request: Request) -> RequestContext:
    request_context: RequestContext = request.scope["request_context"]
    return request_context


WorkerFor = Annotated[Worker, Depends(_worker)]
RequestContextFor = Annotated[RequestContext, Depends(_request_context)]


async def _database(worker: WorkerFor) -> Database:
    return worker.database


async def _caller(
    project: str, worker: WorkerFor, request_context: RequestContextFor, _scheme: Annotated[object, BEARER]
) -> Caller:
    return (await worker.authenticator.authenticate(request_context, project))[1]


DatabaseFor = Annotated[Database, Depends(_database)]
CallerFor = Annotated[Caller, Depends(_caller)]


async def _project(project: str, worker: WorkerFor, caller: CallerFor) -> Project:
    group_grant = partial(grant_for, worker.config.settings.oidc_groups, project)
    return Project(worker.database, project, caller, group_grant=group_grant)


ProjectFor = Annotated[Project, Depends(_project)]
