"""Combine the routes of all the pages. They call the same store operations as the API, and never read a reference."""

from fastapi import APIRouter

from configsvc.server.web import (
    access,
    audit,
    blame,
    change_requests,
    compare,
    groups,
    history,
    home_and_static,
    jobs,
    login,
    promote,
    rollback,
    search,
    sign_in,
    values,
)

router = APIRouter(include_in_schema=False)
# `home_and_static` comes last, since its `/ui/{project}` would also match `/ui/sign-in`.
for module in (
    sign_in,
    login,
    groups,
    search,
    jobs,
    values,
    compare,
    promote,
    history,
    blame,
    rollback,
    change_requests,
    audit,
    access,
    home_and_static,
):
    router.include_router(module.router)
