"""Make the answer to a fetch, and keep it for as long as all that it was made from still holds.

An ETag is keyed, covers what the runner gets and not the revision, and is found without creating credentials.
"""

import hmac
import json
import math
import time
from collections.abc import Hashable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from cachetools import LRUCache

from configsvc.model.access import Caller
from configsvc.model.data import Data, as_json
from configsvc.model.definitions import UNSET, Layer, Reference, describe, inputs
from configsvc.model.limits import KIB, MIB
from configsvc.model.problems import BadValue, Problem, Refusal, Status
from configsvc.resolve.context import context_of
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.overrides import Names
from configsvc.resolve.plan import Plan, unread
from configsvc.resolve.plan_json import plan_to_json, reference_to_json
from configsvc.sdk.runs import Run
from configsvc.server.catalog import Basis, Catalog, Planned
from configsvc.server.forms import Ask, Document, json_document, opening
from configsvc.server.freshness import Standing
from configsvc.server.inputs import Inputs
from configsvc.server.ledger import Event, fetched
from configsvc.server.sharing import Flights, Threads, forget_at, keep
from configsvc.server.sources import Read, Readings, Sources, versions
from configsvc.service.permissions import FETCH, denied, may

_KEPT_BYTES = 32 * MIB
_NO_INPUTS = Inputs({}, {}, {})


class Unleased(NamedTuple):
    """A context that lacks only its credentials, which each runner gets anew."""

    plan: Plan
    references: list[Reference]


class Answer(NamedTuple):
    etag: bytes
    content: Document | Unleased
    event: Event
    basis: Basis
    until: float = math.inf
    """On the monotonic clock."""


class Answers:
    def __init__(self, catalog: Catalog, sources: Sources, computer: Threads) -> None:
        self._catalog = catalog
        self._sources = sources
        self._computer = computer
        self._flights = Flights()
        self._kept: LRUCache[Hashable, Answer] = LRUCache(_KEPT_BYTES, _size)

    async def answer(self, standing: Standing, caller: Caller, revision: int, ask: Ask, given: Inputs | None) -> Answer:
        """For a caller whose permission has been checked. What a runner posts is never kept."""
        if given:
            return await self._make(standing, caller, revision, ask, given)
        key: tuple[object, ...] = (ask, caller.grant, standing.pulse.epoch, standing.pulse.connection)
        kept = self._kept.get(key)
        if kept and kept.basis.revision != revision and await self._catalog.holds(standing, kept.basis, revision):
            kept = self._kept[key] = kept._replace(basis=Basis(revision, kept.basis.stems))
            self._expire(key, kept)
        if kept and kept.basis.revision == revision and time.monotonic() < kept.until:
            return kept

        async def make() -> Answer:
            made = await self._make(standing, caller, revision, ask, None)
            keep(self._kept, key, made)
            self._expire(key, made)
            return made

        return await self._flights.share((key, revision), make)

    async def leased(self, ask: Ask, unleased: Unleased) -> tuple[Document, Event]:
        plan = unleased.plan
        plan = plan._replace(readings={**plan.readings, **await self._sources.lease(unleased.references)})
        return (await self._computer.run(_evaluated, ask, plan))[0], _event(plan)

    async def readings(
        self, standing: Standing, caller: Caller, revision: int, ask: Ask, wanted: list[Reference], leases: bool
    ) -> tuple[Readings, Event]:
        planned = await self._catalog.plan(standing, revision, caller, ask.selection, ask.name)
        if not set(wanted) <= set(self._sources.allowed(standing, ask.selection.environment, planned.references)):
            hint = "The server reads only what is in this plan, and allowed for its environment. Fetch the plan again."
            raise denied("may not have the server read these references", hint, caller)
        readings, leased, _ = await self._sources.read(wanted)
        # A context that is refused anyway should leave no database user behind.
        if leases and not any(isinstance(found, Problem) and found.code != UNSET for found in readings.values()):
            readings |= await self._sources.lease(leased)
        known = _known(planned.plan, ask.overridden)
        return readings, fetched(planned.plan.selection, what="references", vault=versions(readings), overridden=known)

    def _expire(self, key: Hashable, answer: Answer) -> None:
        if answer.until < math.inf:
            forget_at(answer.until, self._kept, key)

    async def _make(self, standing: Standing, caller: Caller, revision: int, ask: Ask, given: Inputs | None) -> Answer:
        planned = await self._catalog.plan(standing, revision, caller, ask.selection, ask.name)
        plan, references, key = planned.plan, planned.references, standing.access.etag_key
        basis = Basis(revision, planned.basis.stems)
        if ask.form is None:
            served = (
                self._sources.allowed(standing, plan.selection.environment, references) if may(caller, FETCH) else []
            )
            return await self._computer.run(_plan_answer, key, ask, planned, basis, served)
        if ask.sets or plan.loads or (given and given.sets):
            plan, references = await self._computer.run(_overridden, ask, plan, given)
        read = await self._sources.read(self._sources.allowed(standing, plan.selection.environment, references))
        return await self._computer.run(_context_answer, key, ask, plan, basis, references, read, given or _NO_INPUTS)


def _plan_answer(key: bytes, ask: Ask, planned: Planned, basis: Basis, served: list[Reference]) -> Answer:
    plan = planned.plan
    record = plan_to_json(plan)
    del record["revision"]
    rest = json.dumps({"plan": record, "served": list(map(reference_to_json, served))}, separators=(",", ":"))
    document = json_document(
        opening(ask.project, plan.selection.environment), ',"plan":{"revision":', "," + rest.removeprefix('{"plan":{')
    )
    event = fetched(plan.selection, what="plan", overridden=_known(plan, ask.overridden))
    return Answer(_etag(key, document), document, event, basis)


def _overridden(ask: Ask, plan: Plan, given: Inputs | None) -> tuple[Plan, list[Reference]]:
    if plan.loads and not given:
        load, hint = plan.loads[0], 'POST to this URL with {"files": {PATH: TEXT}}, or use ctx or the SDK.'
        message = f"This context loads the runner's file {load.path}, so it takes a POST that brings it."
        raise Refusal(Problem("load-needs-post", message, hint, load.file, load.line, plan.selection.environment))
    names, now = Names(plan), datetime.now(UTC)
    plan = Run(given or _NO_INPUTS, now, [*ask.sets, *(given.sets.items() if given else ())]).override(plan)
    for name, _ in ask.sets:
        with suppress(BadValue):
            if (entry := plan.entries.get(names.bind(name))) and entry.variable.secret:
                message, hint = "A secret is never taken from a URL, which proxies log.", "POST it in `set`."
                raise Refusal(Problem("secret-in-url", message, hint, variable=entry.variable.key, status=Status.USAGE))
    return plan, unread(plan, plan.entries)


def _context_answer(
    key: bytes, ask: Ask, plan: Plan, basis: Basis, references: list[Reference], read: Read, given: Inputs
) -> Answer:
    own = given.read([r for r in references if r not in read.readings and r not in read.leased])
    plan, until = plan._replace(readings=read.readings | own), read.until
    sources = [*(entry.source for entry in plan.entries.values()), *(rule.check for rule in plan.rules)]
    if any("run.now" in inputs(source) for source in sources):
        until = min(until, time.monotonic() + 1 - time.time() % 1)
    document, unknown = _evaluated(ask, plan)
    content = Unleased(plan, read.leased) if read.leased else document
    return Answer(_etag(key, document, unknown), content, _event(plan), basis, until)


def _evaluated(ask: Ask, plan: Plan) -> tuple[Document, str]:
    """The document; and if some values wait for credentials, all that they will be made from."""
    assert ask.form
    evaluation = evaluate(plan, Stage.RUN, datetime.now(UTC).replace(microsecond=0))
    document = ask.form.write(ask.project, context_of(plan, evaluation, ask.qualify))
    if all(value.known for value in evaluation.values.values()):
        return document, ""
    makings: Data = {
        key: value.reveal() if value.known else [value.variable.type, value.definition and describe(value.definition)]
        for key, value in evaluation.values.items()
    }
    readings = {str(r): None if isinstance(x, Problem) else x.reveal() for r, x in plan.readings.items()}
    return document, as_json([makings, readings, [list(pair) for pair in plan.selected]])


def _etag(key: bytes, document: Document, unknown: str = "") -> bytes:
    covered = b"\0".join([*document.parts, unknown.encode(errors="backslashreplace")])
    return b'"%s"' % hmac.digest(key, covered, "sha256").hex()[:32].encode()


def _event(plan: Plan) -> Event:
    given = [key for key, entry in plan.entries.items() if entry.winner and entry.winner.origin.layer >= Layer.LOAD]
    return fetched(plan.selection, what="context", vault=versions(dict(plan.readings)), overridden=sorted(given))


def _known(plan: Plan, overridden: Iterable[str]) -> list[str]:
    """The variables that these names mean. Any other text stays out of the audit, since it may be a stray secret."""
    names, keys = Names(plan), set()
    for name in overridden:
        with suppress(BadValue):
            keys.add(names.find(name))
    return sorted(filter(None, keys))


def _size(answer: Answer) -> int:
    content = answer.content
    own = sum(map(len, content.parts)) if isinstance(content, Document) else len(content.plan.entries) * KIB // 2
    return own + len(answer.basis.stems) * 128 + 2 * KIB
