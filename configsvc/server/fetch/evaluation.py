"""Build the answer to a fetch from a plan and the values read for it.

These functions block, so they run on a worker thread. None of them creates credentials.
"""

import json
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from configsvc.commands.shared.fill import Run
from configsvc.model.data import Data, as_json
from configsvc.model.definitions import Definition, Layer, Reference, inputs
from configsvc.model.problems import BadValue, Problem, Refusal, Status, closest
from configsvc.resolve.context import context_of
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.plan import Plan, unread_references
from configsvc.resolve.plan_json import plan_to_json, reference_to_json
from configsvc.resolve.run_overrides import Names
from configsvc.server.audit import Event, fetched, known_keys
from configsvc.server.fetch.plan_cache import Basis
from configsvc.server.fetch.posted_inputs import PostedInputs
from configsvc.server.fetch.request import FetchRequest, ResponseBody, json_body, json_prefix, members
from configsvc.server.fetch.sources import Read, versions

NO_INPUTS = PostedInputs({}, {}, {})

_compact = json.JSONEncoder(separators=(",", ":")).encode


class Unleased(NamedTuple):
    """A context that lacks only its dynamic credentials, which are created for each request."""

    plan: Plan
    references: list[Reference]


class Answer(NamedTuple):
    etag: bytes
    content: ResponseBody | Unleased
    event: Event
    basis: Basis
    until: float = math.inf
    """When the answer expires, on the monotonic clock."""


def plan_answer(key: bytes, fetch_request: FetchRequest, plan: Plan, basis: Basis, served: list[Reference]) -> Answer:
    record = plan_to_json(plan)
    del record["revision"]
    document = json_body(
        json_prefix(fetch_request.project, plan.selection.environment),
        ',"plan":{"revision":',
        f',{members(record, _compact)}}},"served":{_compact(list(map(reference_to_json, served)))}}}',
    )
    event = fetched(plan.selection, what="plan", overridden=known_keys(plan, fetch_request.overridden))
    return Answer(document.etag(key), document, event, basis)


def apply_overrides(
    fetch_request: FetchRequest, plan: Plan, posted: PostedInputs | None
) -> tuple[Plan, list[Reference]]:
    """Apply the request's files and `set` values, and return the new plan with its unread references."""
    if plan.loads and not posted:
        load, hint = plan.loads[0], 'POST to this URL with {"files": {PATH: TEXT}}, or use ctx or the SDK.'
        message = f"This context loads the runner's file {load.path}, so it needs a POST that includes the file."
        raise Refusal(Problem("load-needs-post", message, hint, load.file, load.line, plan.selection.environment))
    sets = [*fetch_request.sets, *(posted.sets.items() if posted else ())]
    _check_names(plan, [name for name, _ in sets])
    names, plan = Names(plan), Run(posted or NO_INPUTS, datetime.now(UTC), sets).override(plan)
    for name, _ in fetch_request.sets:
        with suppress(BadValue):
            if (entry := plan.entries.get(names.bind(name))) and entry.variable.secret:
                message, hint = "A secret is never taken from a URL, which proxies log.", "POST it in `set`."
                raise Refusal(Problem("secret-in-url", message, hint, variable=entry.variable.key, status=Status.USAGE))
    return plan, unread_references(plan, plan.entries)


def context_answer(
    key: bytes,
    fetch_request: FetchRequest,
    plan: Plan,
    basis: Basis,
    references: list[Reference],
    read: Read,
    posted: PostedInputs,
) -> Answer:
    own = posted.read([r for r in references if r not in read.readings and r not in read.leased])
    plan, until = plan._replace(readings=read.readings | own), read.until
    sources = [*(entry.source for entry in plan.entries.values()), *(rule.check for rule in plan.rules)]
    if any("run.now" in inputs(source) for source in sources):
        until = min(until, time.monotonic() + 1 - time.time() % 1)
    document, unknown = evaluate_body(fetch_request, plan)
    content = Unleased(plan, read.leased) if read.leased else document
    return Answer(document.etag(key, unknown), content, context_event(plan), basis, until)


def _describe_source(definition: Definition | None) -> str:
    return repr(definition and (definition.source, definition.fallback))


def evaluate_body(fetch_request: FetchRequest, plan: Plan) -> tuple[ResponseBody, str]:
    """Evaluate the plan and return the response body.

    If some values still need credentials, also return a description of their inputs, for the ETag.
    """
    assert fetch_request.response_format
    evaluation = evaluate(plan, Stage.RUN, datetime.now(UTC).replace(microsecond=0))
    document = fetch_request.response_format.write(
        fetch_request.project, context_of(plan, evaluation, fetch_request.qualify)
    )
    if all(value.known for value in evaluation.values.values()):
        return document, ""
    sources: Data = {
        key: value.reveal() if value.known else [value.variable.type, _describe_source(value.definition)]
        for key, value in evaluation.values.items()
    }
    readings = {str(r): None if isinstance(x, Problem) else x.reveal() for r, x in plan.readings.items()}
    return document, as_json([sources, readings, [list(pair) for pair in plan.selected]])


def context_event(plan: Plan) -> Event:
    keys = [key for key, entry in plan.entries.items() if entry.winner and entry.winner.origin.layer >= Layer.LOAD]
    return fetched(plan.selection, what="context", vault=versions(dict(plan.readings)), overridden=sorted(keys))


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
