"""Read the allowed references of a runner's plan on its behalf, and renew the leases that this creates."""

import json
import time

from configsvc.model.definitions import UNSET, Reference
from configsvc.model.problems import Problem
from configsvc.resolve.plan_json import readings_to_json
from configsvc.server import audit
from configsvc.server.audit import AuditBuffer
from configsvc.server.auth.tokens import Authenticator
from configsvc.server.fetch.evaluation import Fetch, Served, references_event
from configsvc.server.fetch.lease_tickets import Ticket, Tickets
from configsvc.server.fetch.request import FetchRequest
from configsvc.server.fetch.response_cache import ResponseCache
from configsvc.server.fetch.rollouts import require_root_job
from configsvc.server.fetch.sources import Sources
from configsvc.server.http.replies import JSON, PRIVATE, Reply, bad_request
from configsvc.server.http.request_context import RequestContext
from configsvc.server.state_tracker import ProjectState
from configsvc.store.local.permissions import FETCH, denied, require, require_selection


class ReferenceHandler:
    def __init__(
        self, authenticator: Authenticator, response_cache: ResponseCache, sources: Sources, audit_buffer: AuditBuffer
    ) -> None:
        self._authenticator = authenticator
        self._response_cache = response_cache
        self._sources = sources
        self._audit_buffer = audit_buffer

    async def read(
        self, request_context: RequestContext, fetch_request: FetchRequest, wanted: list[Reference], leases: bool
    ) -> Reply:
        request_context.selection, arrived = fetch_request.selection, time.monotonic()
        state, caller = await self._authenticator.authenticate(request_context, fetch_request.project)
        require_selection(caller, FETCH, fetch_request.selection)
        if fetch_request.root_job:
            require_root_job(caller, fetch_request.root_job)
        revision, served = await self._served(state, Fetch(fetch_request, caller), request_context, set(wanted))

        def count(event: audit.Event) -> None:
            self._audit_buffer.count(fetch_request.project, caller.name or "", event, revision)

        readings, leased, *_ = await self._sources.read({r: served.references[r] for r in wanted}, arrived)
        tickets = []
        # If the context will be refused anyway, do not create a database user for it.
        if (
            leased
            and leases
            and not any(isinstance(found, Problem) and found.code != UNSET for found in readings.values())
        ):
            created, held = await self._sources.lease(leased, lambda path: count(audit.leased(served.selection, path)))
            readings |= created
            tickets = [Ticket(reference.target, lease.id, lease.token.accessor) for reference, lease in held.items()]
        count(references_event(served, readings))
        sealed = {t.target: Tickets(state, caller, fetch_request.selection.environment).seal(t) for t in tickets}
        return _json({"readings": readings_to_json(readings), **({"tickets": sealed} if sealed else {})})

    async def renew(self, request_context: RequestContext, project: str, environment: str, sealed: str) -> Reply:
        state, caller = await self._authenticator.authenticate(request_context, project)
        require(caller, FETCH, environment)
        ticket = Tickets(state, caller, environment).open(sealed)
        if ticket is None:
            raise bad_request("This ticket was not issued to this token for this environment.")
        if not self._sources.allowed(state, environment, [Reference("vault", ticket.target)]):
            raise denied("may not have this lease renewed", "Its reference is no longer allowed.", caller)
        found = await self._sources.renew(ticket)
        return _json({"problem": found.record()} if isinstance(found, Problem) else found._asdict())

    async def _served(
        self, state: ProjectState, fetch: Fetch, request_context: RequestContext, wanted: set[Reference]
    ) -> tuple[int, Served]:
        """Return the revision and what the server may read for the runner's plan, if that includes what it wants."""
        revision, served = await self._response_cache.served(state, fetch, request_context)
        if wanted <= served.references.keys():
            return revision, served
        # A runner that does not say which stages its plan had may have got it before one began, or for a past time.
        if fetch.request.stages is None:
            for stages in await self._response_cache.earlier_stages(state, fetch.request):
                earlier = fetch._replace(request=fetch.request._replace(stages=stages))
                revision, served = await self._response_cache.served(state, earlier, request_context)
                if wanted <= served.references.keys():
                    return revision, served
        hint = "The server reads only what is in this plan, and allowed for its environment. Fetch the plan again."
        raise denied("may not have the server read these references", hint, fetch.caller)


def _json(record: object) -> Reply:
    return Reply(200, [(b"content-type", JSON), *PRIVATE], json.dumps(record).encode())
