"""The pages that list the groups and show one group's variables by environment."""

from fastapi import APIRouter, BackgroundTasks, Request, Response

from configsvc.model.problems import Refusal, unknown
from configsvc.model.variables import applies
from configsvc.resolve.plan import Selection
from configsvc.review.scope.overrides import overrides
from configsvc.server.web.cells import cells
from configsvc.server.web.paging import paged
from configsvc.server.web.rendering import page
from configsvc.server.web.search import SearchText, index_for
from configsvc.server.web.sessions import Signed

router = APIRouter(prefix="/ui/{project}")


@router.get("/")
def groups_page(request: Request, signed: Signed, afterwards: BackgroundTasks, q: SearchText = "") -> Response:
    if signed.project.head() is None:
        return page(request, "unpublished.html", section="groups")
    number, snapshot = signed.project.opened()
    # A visit starts here, so build the search index ahead of time.
    afterwards.add_task(index_for(signed).update, snapshot)
    some = paged(request, [name for name in snapshot.group_names if q.strip().casefold() in name.casefold()])
    groups = [snapshot.group(name) for name in some.rows]
    return page(request, "groups.html", revision=number, snapshot=snapshot, some=some, groups=groups, q=q)


@router.get("/groups/{name}")
def grid_page(request: Request, signed: Signed, name: str, q: SearchText = "") -> Response:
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
