"""Collect the API's routes. Each parses a request and calls one store operation, which checks the permission."""

from fastapi import APIRouter

from configsvc.server.api import (
    access,
    backups,
    change_requests,
    diffs,
    history,
    logins,
    publishing,
    rollouts,
    runs,
    state,
    state_renames,
    trusts,
    webhooks,
)

router = APIRouter(prefix="/v1/projects/{project}")
_PARTS = (
    history,
    publishing,
    change_requests,
    diffs,
    access,
    logins,
    trusts,
    runs,
    rollouts,
    state,
    state_renames,
    backups,
    webhooks,
)
for _part in _PARTS:
    router.include_router(_part.router)
