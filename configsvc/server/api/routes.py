"""The routes that manage a project. Each parses a request and calls one use case, which checks the permission."""

from fastapi import APIRouter

from configsvc.server.api import access, backups, change_requests, diffs, history, publishing, webhooks

router = APIRouter(prefix="/v1/projects/{project}")
for _part in (history, publishing, change_requests, diffs, access, backups, webhooks):
    router.include_router(_part.router)
