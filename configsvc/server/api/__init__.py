"""The routes that manage a project. Each parses a request and calls one use case, which checks the permission."""

from fastapi import APIRouter

from configsvc.server.api import access, backups, diffs, history, publishing

router = APIRouter(prefix="/v1/projects/{project}")
for _part in (history, publishing, diffs, access, backups):
    router.include_router(_part.router)
