"""The pages that list the jobs and show one job's context."""

from fastapi import APIRouter, Request, Response

from configsvc.model.problems import Refusal, unknown
from configsvc.model.state import StateEntry, StateQuery
from configsvc.model.variables import applies
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import selected_variables
from configsvc.server.web.cells import SelectionFor, allowed, cells
from configsvc.server.web.paging import paged
from configsvc.server.web.rendering import page
from configsvc.server.web.rollouts import CurrentRollouts
from configsvc.server.web.search import SearchText
from configsvc.server.web.sessions import SessionFor
from configsvc.store.local.permissions import EDIT, may_in
from configsvc.store.local.project import Project

router = APIRouter(prefix="/ui/{project}")


@router.get("/jobs")
def jobs_page(request: Request, session: SessionFor, q: SearchText = "") -> Response:
    if session.project.head() is None:
        return page(request, "unpublished.html", section="jobs")
    snapshot, wanted = session.project.open_revision().snapshot, q.strip().casefold()
    listing = paged(request, [name for name in snapshot.job_names if wanted in name.casefold()])
    return page(request, "jobs.html", listing=listing, jobs=[snapshot.job(name) for name in listing.rows], q=q)


@router.get("/jobs/{name}")
def job_page(request: Request, session: SessionFor, name: str, requested: SelectionFor) -> Response:
    snapshot = session.project.open_revision().snapshot
    job = snapshot.job(name)
    if job is None:
        raise Refusal(unknown("job", name, snapshot.job_names))
    environments = [each for each in snapshot.environment_names.values() if applies(job.environments, each)]
    environment = requested.environment or next(iter(environments), "")
    if not environment:
        return page(request, "job.html", job=job, where=None)
    where = allowed(snapshot, session.caller, Selection(environment, name))
    customers, instances = snapshot.customers(where.environment), snapshot.instances(where.environment, name)
    # After the environment is changed, the form still has the previous environment's customer and instance.
    chosen = ("customer", requested.customer, customers), ("instance", requested.instance, instances)
    absent = {kind: one for kind, one, known in chosen if one and one not in known}
    if not absent:
        where = where._replace(customer=requested.customer, instance=requested.instance)
    named = {exported: variable.key for exported, variable in selected_variables(snapshot, where) if variable.export}
    listing = paged(request, sorted(named.items()), 200)
    in_force = CurrentRollouts(session.project, snapshot, where.environment).applied(where)
    return page(
        request,
        "job.html",
        404 if absent else 200,
        job=job,
        where=where,
        absent=absent,
        environments=environments,
        customers=customers,
        instances=instances,
        listing=listing,
        cells=cells(in_force, session.caller, where, [key for _, key in listing.rows]),
        state=_state(session.project, where) if any(each.state for each in job.variables.values()) else [],
        loads=snapshot.environment(where.environment).loads if job.loads is None else job.loads,
        may_edit=may_in(session.caller, EDIT, where),
    )


def _state(project: Project, where: Selection) -> list[StateEntry]:
    return project.state.list(
        StateQuery(where.environment, where.job, where.instance or "", where.customer or "")
    ).state
