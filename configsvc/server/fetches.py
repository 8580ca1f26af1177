"""A runner's request, from its token to its reply. Each turn of a wait starts again at the token."""

import asyncio
import json
import time
from functools import lru_cache

from configsvc.model.definitions import Reference
from configsvc.resolve.plan_json import readings_to_json
from configsvc.server.answers import Answer, Answers, Unleased
from configsvc.server.catalog import Catalog
from configsvc.server.forms import Ask
from configsvc.server.freshness import POLL_SECONDS, Freshness, Standing
from configsvc.server.inputs import Inputs
from configsvc.server.ledger import Event, Ledger
from configsvc.server.replies import JSON, PRIVATE, Reply
from configsvc.server.settings import WAIT_SECONDS
from configsvc.server.visits import Gate, Visit
from configsvc.service.permissions import FETCH, PLAN, require_selection


class Fetches:
    def __init__(self, gate: Gate, freshness: Freshness, catalog: Catalog, answers: Answers, ledger: Ledger) -> None:
        self._gate = gate
        self._freshness = freshness
        self._catalog = catalog
        self._answers = answers
        self._ledger = ledger

    async def fetch(self, visit: Visit, ask: Ask, wait: float = 0, given: Inputs | None = None) -> Reply:
        """A context or a plan. `given` is what a POST brought."""
        visit.selection = ask.selection
        standing, answer = await self._current(visit, ask, given)
        if wait and _is_held(visit, answer):
            end = time.monotonic() + min(wait, WAIT_SECONDS)
            gone = asyncio.create_task(visit.hang_up())
            try:
                while _is_held(visit, answer) and not (self._freshness.is_closing or gone.done()):
                    if (now := time.monotonic()) >= end:
                        break
                    await self._freshness.change(standing, min(end - now, max(answer.until - now, POLL_SECONDS)), gone)
                    standing, answer = await self._current(visit, ask, given)
            finally:
                gone.cancel()
        revision = answer.basis.revision
        headers = [(b"etag", answer.etag), (b"ctx-revision", b"%d" % revision), *PRIVATE]
        if _is_held(visit, answer):
            self._ledger.count(ask.project, visit.actor or "", _unchanged(answer.event), revision)
            return Reply(304, headers)
        if isinstance(answer.content, Unleased):
            document, event = await self._answers.leased(ask, answer.content)
        else:
            document, event = answer.content, answer.event
        self._ledger.count(ask.project, visit.actor or "", event, revision)
        return Reply(200, [(b"content-type", document.media_type), *headers], document.at(revision))

    async def references(self, visit: Visit, ask: Ask, wanted: list[Reference], leases: bool) -> Reply:
        visit.selection = ask.selection
        standing, caller = await self._gate.admit(visit, ask.project)
        require_selection(caller, FETCH, ask.selection)
        revision = await self._catalog.number(standing, ask.at)
        readings, event = await self._answers.readings(standing, caller, revision, ask, wanted, leases)
        self._ledger.count(ask.project, caller.name or "", event, revision)
        body = json.dumps({"readings": readings_to_json(readings)}).encode()
        return Reply(200, [(b"content-type", JSON), *PRIVATE], body)

    async def _current(self, visit: Visit, ask: Ask, given: Inputs | None) -> tuple[Standing, Answer]:
        standing, caller = await self._gate.admit(visit, ask.project)
        require_selection(caller, FETCH if ask.form else PLAN, ask.selection)
        revision = await self._catalog.number(standing, ask.at)
        return standing, await self._answers.answer(standing, caller, revision, ask, given)


def _is_held(visit: Visit, answer: Answer) -> bool:
    """An ETag is quoted hexadecimal, so it is found alike in a list and behind the W/ that a proxy adds."""
    held = visit.headers.get(b"if-none-match", b"")
    return answer.etag in held or held == b"*"


@lru_cache(maxsize=1024)
def _unchanged(event: Event) -> Event:
    return event._replace(detail=json.dumps(json.loads(event.detail) | {"unchanged": True}, sort_keys=True))
