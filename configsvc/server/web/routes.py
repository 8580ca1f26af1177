"""The pages, under `/ui/{project}/`. They call the same use cases as the API, and never read a reference."""

from fastapi import APIRouter

from configsvc.server.web import access, audit, change_requests, compare, groups, history, jobs, public, sign_in, values

router = APIRouter(include_in_schema=False)
# The entrance comes last, since its `/ui/{project}` would take `/ui/sign-in`.
for module in (
    sign_in,
    groups,
    jobs,
    values,
    compare,
    history,
    change_requests,
    audit,
    access,
    public,
):
    router.include_router(module.router)
