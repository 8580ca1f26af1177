"""Build the answer to a fetch from a revision and the values read for it.

This code blocks, so it runs on the work queue's thread. None of it creates credentials.
"""

import math
import time
from collections.abc import Hashable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from configsvc.commands.shared.fill import Run
from configsvc.db.project_state import StateRow
from configsvc.model.access import Allowance, Caller
from configsvc.model.data import Data, as_json
from configsvc.model.definitions import Definition, Layer, Reference
from configsvc.model.problems import BadValue, Problem, Refusal, Status, closest
from configsvc.model.references import FILE
from configsvc.resolve.context import context_of
from configsvc.resolve.evaluate import Evaluation, Stage, evaluate
from configsvc.resolve.plan import Plan, Selection, restrict_plan, unread_references
from configsvc.resolve.plan_json import readings_to_json, reference_to_json
from configsvc.resolve.run_overrides import Names
from configsvc.resolve.skip_secrets import without_open_passwords, without_secrets
from configsvc.resolve.state import owner_of, with_state
from configsvc.server.audit import Event, fetched, known_keys
from configsvc.server.fetch.job_state import JobState, NeedsJobState, StateVersions
from configsvc.server.fetch.parts import PartCache, Planned
from configsvc.server.fetch.posted_inputs import PostedInputs
from configsvc.server.fetch.request import FetchRequest, ResponseBody, compact_json, json_body, json_prefix
from configsvc.server.fetch.revisions import Dependencies, OpenRevision
from configsvc.server.fetch.rollouts import NO_ROLLOUTS, InForce
from configsvc.server.fetch.sources import Allowed, Fingerprints, Read, Readings, Sources
from configsvc.server.fetch.targets import versions
from configsvc.server.state_tracker import ProjectState
from configsvc.store.local.visibility import require_lineage

_NO_INPUTS = PostedInputs({}, {}, {})


class Fetch(NamedTuple):
    """A request with its caller, and the body if it is a POST."""

    request: FetchRequest
    caller: Caller
    posted: PostedInputs | None = None

    @property
    def key(self) -> tuple[object, ...]:
        """Return what is equal for fetches that get the same answer. A plan depends on the caller's environments."""
        return self.request, self.caller.grant.environments, self.posted


class NeedsCredentials(NamedTuple):
    """A context that lacks only its dynamic credentials, which are created for each request."""

    plan: Plan
    references: list[Reference]


class Served(NamedTuple):
    """What a runner that has a plan may ask the server to read."""

    selection: Selection
    references: Allowed
    overridden: list[str]
    """The keys of the variables that the runner says it overrides."""
    event: Event | None = None
    """The audit event for the readings that came with the plan, if any did."""


class Answer(NamedTuple):
    etag: bytes
    content: ResponseBody | NeedsCredentials | None
    """None once it has been dropped. The rest still tells whether a client's ETag is current."""
    event: Event
    until: float = math.inf
    """When the content expires, on the monotonic clock."""
    changes_at: float = math.inf
    """When `run.now` changes, if the context uses it."""
    secrets: Fingerprints = ()
    served: Served | None = None
    row: StateRow | None = None
    revision: int = 0
    """With `row`, the state of the project and the revision that it is valid for."""
    dependencies: tuple[Dependencies, ...] = ()
    access: tuple[bytes, list[Allowance]] | None = None
    """The ETag's key and the allowances that it was built with."""
    request_size: int = 0
    job_state: StateVersions | None = None
    """Set if the context has state variables. The answer is then valid only while the store has these versions."""
    in_force: InForce | None = None
    """Set if the environment has rollouts. The answer must be checked again once these stages no longer hold."""
    rollouts_effect: frozenset[Hashable] = frozenset()
    """Identifies the rollouts that it may depend on."""
    expires: bytes | None = None
    """When the first of the rollouts whose values it has ends, as a header."""


class AnswerBuilder:
    def __init__(self, parts: PartCache, sources: Sources) -> None:
        self._parts = parts
        self._sources = sources

    def build(
        self,
        state: ProjectState,
        revision: OpenRevision,
        fetch: Fetch,
        in_force: InForce | None,
        arrived: float,
        job_state: JobState | None = None,
        read: Read | None = None,
    ) -> Answer | NeedsJobState | Allowed:
        """Return the answer, or else the state or the references that the caller must read first and pass in."""
        request, access = fetch.request, state.access
        rollouts = in_force.rollouts if in_force else NO_ROLLOUTS
        planned = self._parts.plan(revision, state.project, fetch.caller, request.selection, request.name, rollouts)
        if request.view_only:
            require_lineage(fetch.caller, revision.snapshot, request.selection.environment)
        if not request.response_format:
            answer = self._plan_answer(state, fetch, planned, arrived, read)
        elif planned.needs_state and not job_state:
            return NeedsJobState(owner_of(planned.plan.selection), revision.number)
        else:
            answer = self._context_answer(state, fetch, planned, arrived, job_state, read)
        if not isinstance(answer, Answer):
            return answer
        texts = (*request.selection.groups, *request.overridden, *(text for pair in request.sets for text in pair))
        texts += tuple(name for name, _ in request.stages) if request.stages else ()
        if in_force and (effect := rollouts.effect_on(planned.dependencies)):
            expiry = rollouts.expiry(planned.plan)
            answer = answer._replace(rollouts_effect=effect, expires=expiry.isoformat().encode() if expiry else None)
        return answer._replace(
            in_force=in_force,
            row=state.row,
            revision=revision.number,
            dependencies=planned.dependencies,
            access=(access.etag_key, access.allowances),
            request_size=sum(len(text) + 96 for text in texts),
            job_state=job_state.versions if job_state else None,
        )

    def _plan_answer(
        self, state: ProjectState, fetch: Fetch, planned: Planned, arrived: float, read: Read | None
    ) -> Answer | Allowed:
        request, plan = fetch.request, planned.plan
        readable = [] if request.view_only else planned.references
        allowed = self._sources.allowed(state, plan.selection.environment, readable)
        overridden = known_keys(plan, request.overridden)
        # A loaded file may override any variable, and only the runner knows which.
        wanted = _still_needed(plan, allowed, overridden) if request.with_readings and not plan.loads else {}
        if not (read := read or self._sources.cached(wanted, arrived)):
            return wanted
        served, readings = Served(plan.selection, allowed, overridden), ""
        if read.readings:
            served = served._replace(event=references_event(served, read.readings))
            readings = f',"readings":{compact_json(readings_to_json(read.readings))}'
        members = planned.json_members() + (',"view_only":true' if request.view_only else "")
        body = json_body(
            json_prefix(request.project, plan.selection.environment),
            ',"plan":{"revision":',
            f',{members}}},"served":{compact_json(list(map(reference_to_json, allowed)))}{readings}}}',
        )
        event = fetched(plan.selection, what="view" if request.view_only else "plan", overridden=overridden)
        return Answer(body.etag(state.access.etag_key), body, event, read.until, math.inf, read.fingerprints, served)

    def _context_answer(
        self,
        state: ProjectState,
        fetch: Fetch,
        planned: Planned,
        arrived: float,
        job_state: JobState | None,
        read: Read | None,
    ) -> Answer | Allowed:
        (request, _, posted), plan, needed = fetch, planned.plan, planned.references
        served = self._sources.allowed(state, plan.selection.environment, needed)
        if posted:
            files = [r.target for r in needed if r.kind == FILE.name and r not in served]
            posted.refuse_unread([*(load.path for load in plan.loads), *files], served)
        if has_inputs := bool(posted or request.sets or plan.loads or job_state or request.skip_secrets):
            plan, needed = _apply_overrides(request, with_state(plan, job_state.values) if job_state else plan, posted)
            served = self._sources.allowed(state, plan.selection.environment, needed)
        if not (read := read or self._sources.cached(served, arrived)):
            return served
        unread = [r for r in needed if r not in read.readings and r not in read.leased]
        plan = plan._replace(readings=read.readings | (posted or _NO_INPUTS).read(unread))
        changes_at = time.monotonic() + 1 - time.time() % 1 if planned.uses_time and not request.now else math.inf
        now = _now(request)
        evaluation = evaluate(plan, Stage.RUN, now) if has_inputs else self._parts.evaluate(planned, plan.readings, now)
        body = _body(request, plan, evaluation)
        return Answer(
            body.etag(state.access.etag_key, _inputs_of_unknown(plan, evaluation) if read.leased else ""),
            NeedsCredentials(plan, read.leased) if read.leased else body,
            _context_event(plan, has_inputs),
            min(read.until, changes_at),
            changes_at,
            read.fingerprints,
        )


def leased_body(request: FetchRequest, plan: Plan) -> tuple[ResponseBody, Event]:
    """Evaluate a plan whose credentials have been created, and return the response body and its audit event."""
    return _body(request, plan, evaluate(plan, Stage.RUN, _now(request))), _context_event(plan, has_inputs=True)


def references_event(served: Served, readings: Readings) -> Event:
    """Return the audit event for reading a plan's references."""
    return fetched(served.selection, what="references", overridden=served.overridden, **versions(readings))


def _still_needed(plan: Plan, allowed: Allowed, overridden: list[str]) -> Allowed:
    """Leave out the references that only the overridden variables and their inputs use."""
    if not overridden:
        return allowed
    entries = plan.entries | {key: plan.entries[key]._replace(definitions=()) for key in overridden}
    plan = restrict_plan(plan._replace(entries=entries), plan.selected)
    needed = set(unread_references(plan, plan.entries))
    return {reference: target for reference, target in allowed.items() if reference in needed}


def _apply_overrides(
    fetch_request: FetchRequest, plan: Plan, posted: PostedInputs | None
) -> tuple[Plan, list[Reference]]:
    """Apply the request's files, `set` and `skip_secrets`, and return the new plan with its unread references."""
    if plan.loads and not posted:
        load, hint = plan.loads[0], 'POST to this URL with {"files": {PATH: TEXT}}, or use ctx or the SDK.'
        message = f"This context loads the runner's file {load.path}, so it needs a POST that includes the file."
        raise Refusal(Problem("load-needs-post", message, hint, load.file, load.line, plan.selection.environment))
    sets = [*fetch_request.sets, *(posted.sets.items() if posted else ())]
    _check_names(plan, [name for name, _ in sets])
    names, plan = Names(plan), Run(posted or _NO_INPUTS, _now(fetch_request), sets).override(plan)
    for name, _ in fetch_request.sets:
        with suppress(BadValue):
            if (entry := plan.entries.get(names.bind(name))) and entry.variable.secret:
                message, hint = "A secret is never taken from a URL, which proxies log.", "POST it in `set`."
                raise Refusal(Problem("secret-in-url", message, hint, variable=entry.variable.key, status=Status.USAGE))
    if fetch_request.skip_secrets:
        plan = without_secrets(plan, fetch_request.qualify)
    return plan, unread_references(plan, plan.entries)


def _now(request: FetchRequest) -> datetime:
    return (request.now or datetime.now(UTC)).replace(microsecond=0)


def _body(request: FetchRequest, plan: Plan, evaluation: Evaluation) -> ResponseBody:
    assert request.response_format
    context = context_of(plan, evaluation, request.qualify)
    return request.response_format.write(
        request.project, without_open_passwords(context) if request.skip_secrets else context
    )


def _inputs_of_unknown(plan: Plan, evaluation: Evaluation) -> str:
    """Describe what the values that still need credentials are computed from, for the ETag."""
    sources: Data = {
        key: value.reveal() if value.known else [value.variable.type, _describe_source(value.definition)]
        for key, value in evaluation.values.items()
    }
    readings = {str(r): None if isinstance(x, Problem) else x.reveal() for r, x in plan.readings.items()}
    return as_json([sources, readings, [list(pair) for pair in plan.selected]])


def _describe_source(definition: Definition | None) -> str:
    return repr(definition and (definition.source, definition.fallback))


def _context_event(plan: Plan, has_inputs: bool) -> Event:
    winners = ((key, entry.winner) for key, entry in plan.entries.items()) if has_inputs else ()
    keys = [key for key, winner in winners if winner and winner.origin.layer >= Layer.LOAD]
    return fetched(plan.selection, what="context", overridden=sorted(keys), **versions(plan.readings))


def _check_names(plan: Plan, set_names: Sequence[str]) -> None:
    """Refuse an unknown name without quoting it, since it may be the start of a secret that contains `=`."""
    names = Names(plan)
    for position, name in enumerate(set_names, 1):
        with suppress(BadValue):  # An ambiguous name is reported later, when the overrides are applied.
            if names.find(name) is None:
                message = f"The name of `set` number {position} is not a variable of this context."
                match = closest(name, names.spellings(name))
                hint = f'Did you mean "{match}"?' if match else "Use one of the context's names."
                raise Refusal(Problem("unknown-variable", message, hint))
