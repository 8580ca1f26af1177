"""Read the allowed references of a runner's plan on its behalf, and renew the leases that this creates."""

import json

from configsvc.model.definitions import UNSET, Reference
from configsvc.model.problems import Problem
from configsvc.resolve.plan_json import readings_to_json
from configsvc.server import audit
from configsvc.server.audit import AuditBuffer
from configsvc.server.auth.tokens import Authenticator, RequestContext
from configsvc.server.fetch.plan_cache import PlanCache
from configsvc.server.fetch.request import FetchRequest
from configsvc.server.fetch.sources import Sources, Ticket, Tickets, versions
from configsvc.server.http.replies import JSON, PRIVATE, Reply, bad_request
from configsvc.store.local.permissions import FETCH, denied, require, require_selection


class References:
    def __init__(self, gate: Authenticator, catalog: PlanCache, sources: Sources, ledger: AuditBuffer) -> None:
        self._gate = gate
        self._catalog = catalog
        self._sources = sources
        self._ledger = ledger

    async def read(self, visit: RequestContext, ask: FetchRequest, wanted: list[Reference], leases: bool) -> Reply:
        visit.selection = ask.selection
        standing, caller = await self._gate.admit(visit, ask.project)
        require_selection(caller, FETCH, ask.selection)
        revision = await self._catalog.number(standing, ask.at)
        plan, _, references = await self._catalog.plan(standing, revision, caller, ask.selection, ask.name)
        if not set(wanted) <= set(self._sources.allowed(standing, ask.selection.environment, references)):
            hint = "The server reads only what is in this plan, and allowed for its environment. Fetch the plan again."
            raise denied("may not have the server read these references", hint, caller)

        def count(event: audit.Event) -> None:
            self._ledger.count(ask.project, caller.name or "", event, revision)

        readings, leased, _ = await self._sources.read(wanted)
        tickets = []
        # If the context will be refused anyway, do not create a database user for it.
        if leases and not any(isinstance(found, Problem) and found.code != UNSET for found in readings.values()):
            created, held = await self._sources.lease(leased, lambda path: count(audit.leased(plan.selection, path)))
            readings |= created
            tickets = [Ticket(reference.target, lease.id, lease.token.accessor) for reference, lease in held.items()]
        overridden = audit.known_keys(plan, ask.overridden)
        count(audit.fetched(plan.selection, what="references", vault=versions(readings), overridden=overridden))
        sealed = {t.target: Tickets(standing, visit.token, ask.selection.environment).seal(t) for t in tickets}
        return _json({"readings": readings_to_json(readings), **({"tickets": sealed} if sealed else {})})

    async def renew(self, visit: RequestContext, project: str, environment: str, sealed: str) -> Reply:
        standing, caller = await self._gate.admit(visit, project)
        require(caller, FETCH, environment)
        ticket = Tickets(standing, visit.token, environment).open(sealed)
        if ticket is None:
            raise bad_request("This ticket was not issued to this token for this environment.")
        if not self._sources.allowed(standing, environment, [Reference("vault", ticket.target)]):
            raise denied("may not have this lease renewed", "Its reference is no longer allowed.", caller)
        found = await self._sources.renew(ticket)
        return _json({"problem": found.record()} if isinstance(found, Problem) else found._asdict())


def _json(record: object) -> Reply:
    return Reply(200, [(b"content-type", JSON), *PRIVATE], json.dumps(record).encode())
