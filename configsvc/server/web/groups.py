"""The pages that list the groups and show one group's variables by environment."""

from fastapi import APIRouter, BackgroundTasks, Request, Response

from configsvc.model.problems import Refusal, unknown
from configsvc.model.variables import applies
from configsvc.resolve.plan import Selection
from configsvc.review.scope.overrides import overrides
from configsvc.server.web.cells import cells
from configsvc.server.web.paging import paged
from configsvc.server.web.rendering import page
from configsvc.server.web.rollouts import CurrentRollouts
from configsvc.server.web.search import SearchText, index_for
from configsvc.server.web.sessions import SessionFor

router = APIRouter(prefix="/ui/{project}")


@router.get("/")
def groups_page(request: Request, session: SessionFor, afterwards: BackgroundTasks, q: SearchText = "") -> Response:
    if session.project.head() is None:
        return page(request, "unpublished.html", section="groups")
    number, snapshot = session.project.open_revision()
    # A visit starts here, so build the search index ahead of time.
    afterwards.add_task(index_for(session).update, snapshot)
    listing = paged(request, [name for name in snapshot.group_names if q.strip().casefold() in name.casefold()])
    groups = [snapshot.group(name) for name in listing.rows]
    return page(request, "groups.html", revision=number, snapshot=snapshot, listing=listing, groups=groups, q=q)


@router.get("/groups/{name}")
def grid_page(request: Request, session: SessionFor, name: str, q: SearchText = "") -> Response:
    snapshot = session.project.open_revision().snapshot
    group = snapshot.group(name)
    if group is None:
        raise Refusal(unknown("group", name, snapshot.group_names))
    listing = paged(request, [v for v in group.variables.values() if q.strip().casefold() in v.name.casefold()], 100)
    keys = [variable.key for variable in listing.rows]
    rollouts = {
        environment: CurrentRollouts(session.project, snapshot, environment)
        for environment in snapshot.environment_names.values()
        if applies(group.environments, environment)
    }
    columns = {
        environment: cells(current.applied(Selection(environment)), session.caller, Selection(environment), keys)
        for environment, current in rollouts.items()
    }
    overridden = {(v.key, column): overrides(snapshot, v, column) for v in listing.rows for column in columns}
    return page(
        request,
        "group.html",
        snapshot=snapshot,
        group=group,
        listing=listing,
        columns=columns,
        overrides=overridden,
        rollouts=rollouts,
        q=q,
    )
