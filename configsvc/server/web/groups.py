"""The pages of groups: their list, the search across them, and a group's variables by environment."""

from typing import Annotated

from fastapi import APIRouter, BackgroundTasks, Query, Request, Response

from configsvc.model.problems import Refusal, unknown
from configsvc.model.variables import applies
from configsvc.resolve.plan import Selection
from configsvc.review.scope.overrides import overrides
from configsvc.server.web.cells import cells
from configsvc.server.web.paging import paged
from configsvc.server.web.rendering import page
from configsvc.server.web.search import Index, index_of
from configsvc.server.web.sessions import Session, Signed

router = APIRouter(prefix="/ui/{project}")

Words = Annotated[str, Query(max_length=200)]


@router.get("/")
def groups_page(request: Request, signed: Signed, afterwards: BackgroundTasks, q: Words = "") -> Response:
    if signed.project.head() is None:
        return page(request, "unpublished.html", section="groups")
    number, snapshot = signed.project.opened()
    afterwards.add_task(_index(signed).follow, snapshot)  # A visit starts here, so its first search need not wait.
    some = paged(request, [name for name in snapshot.group_names if q.strip().casefold() in name.casefold()])
    groups = [snapshot.group(name) for name in some.rows]
    return page(request, "groups.html", revision=number, snapshot=snapshot, some=some, groups=groups, q=q)


@router.get("/search")
def search_page(request: Request, signed: Signed, q: Words = "") -> Response:
    snapshot, words = signed.project.opened().snapshot, q.casefold().split()
    some = paged(request, _index(signed).search(snapshot, words) if words else [])
    rows = [(found, found.matching(snapshot, words)) for found in some.rows]
    jobs = [name for name in snapshot.job_names if words and all(word in name.casefold() for word in words)]
    return page(request, "search.html", searched=q, some=some, rows=rows, jobs=jobs)


@router.get("/groups/{name}")
def grid_page(request: Request, signed: Signed, name: str, q: Words = "") -> Response:
    snapshot = signed.project.opened().snapshot
    group = snapshot.group(name)
    if group is None:
        raise Refusal(unknown("group", name, snapshot.group_names))
    some = paged(request, [v for v in group.variables.values() if q.strip().casefold() in v.name.casefold()], 100)
    keys = [variable.key for variable in some.rows]
    columns = {
        environment: cells(snapshot, signed.caller, Selection(environment), keys)
        for environment in snapshot.environment_names.values()
        if applies(group.environments, environment)
    }
    overridden = {(v.key, column): overrides(snapshot, v, column) for v in some.rows for column in columns}
    return page(
        request, "grid.html", snapshot=snapshot, group=group, some=some, columns=columns, overrides=overridden, q=q
    )


def _index(signed: Session) -> Index:
    return index_of(signed.name, signed.caller.grant._replace(roles=()))
