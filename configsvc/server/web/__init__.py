"""The pages, under `/ui/{project}/`. They call the same use cases as the API, and never read a reference."""

from fastapi import APIRouter

from configsvc.server.web import access, audit, changes, compare, entrance, groups, history, jobs, sign_in, values

router = APIRouter(include_in_schema=False)
# The entrance comes last, since its `/ui/{project}` would take `/ui/sign-in`.
for module in (
    sign_in,
    groups,
    jobs,
    values,
    compare,
    history,
    changes,
    audit,
    access,
    entrance,
):
    router.include_router(module.router)
