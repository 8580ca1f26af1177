"""Fetch contexts as runners do, and compare a sample of what arrived with the expected values."""

import asyncio
import json
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import NamedTuple

from benchmarks.measure import meets
from benchmarks.storm import expected
from benchmarks.storm.expected import Pair
from benchmarks.storm.http import NO_REPLY, Reply, connect, request, run, send_once
from benchmarks.storm.site import SEALED, STAND_IN, VAULT, Kind, Served
from benchmarks.wrk import CONNECTIONS
from configsvc.commands.shared.stores import TIMEOUT
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.plan_json import plan_from_json, readings_from_json

_ESTATES = ((None, False), (None, True), (VAULT, False), (STAND_IN, False), (SEALED, False))
KINDS = {str(kind): kind for kind in (Kind(route, *estate) for estate in _ESTATES for route in ("context", "plan"))}
PLAIN = KINDS["contexts"]

_ROUTES = "/v1/projects/default/environments/Production"
_SAMPLE = 100
_PAUSE = 0.05
"""How long a client waits after a failure that came without Retry-After."""

Answers = dict[Pair, Reply]
"""For each pair that was answered: its context, or its plan with the references that the server read."""


class Fetched(NamedTuple):
    answers: Answers
    seconds: float
    statuses: Counter[int]
    """Of every attempt. A failed connection counts as 0."""

    @property
    def rate(self) -> float:
        return len(self.answers) / self.seconds


def path(pair: Pair, route: str = "context") -> str:
    return f"{_ROUTES}/{route}?job={pair.job}&customer={pair.customer}"


def authorized(served: Served) -> dict[str, str]:
    return {"Authorization": f"Bearer {served.token}"}


async def pause_after(failure: Reply) -> None:
    """Wait for as long as Retry-After asks, with jitter."""
    await asyncio.sleep(float(failure.header("Retry-After") or _PAUSE) * random.uniform(1, 2))


def all_at_once(served: Served, kind: Kind, pairs: Sequence[Pair]) -> Fetched:
    """Start a client for each pair. All have one default timeout, from the start, to finish.

    As in `ctx`, each request has a connection of its own, and a client tries every replica before it pauses.
    """
    answers: Answers = {}
    statuses = Counter[int]()

    async def client(pair: Pair) -> None:
        urls = [replica.url for replica in random.sample(served.replicas, len(served.replicas))]

        async def send(prepared: bytes) -> Reply:
            while True:
                for url in urls:
                    reply = await send_once(url, prepared)
                    statuses[reply.status] += 1
                    if reply.status not in (503, NO_REPLY.status):
                        return reply
                await pause_after(reply)

        await _fetch(send, authorized(served) | {"Connection": "close"}, kind, pair, answers)

    return Fetched(answers, run(_timed(map(client, pairs))), statuses)


def in_turn(served: Served, kind: Kind, pairs: Sequence[Pair]) -> Fetched:
    """Fetch each pair exactly once, over as many open connections as wrk uses, for at most the default timeout."""
    answers: Answers = {}
    statuses, remaining, headers = Counter[int](), iter(pairs), authorized(served)

    async def client() -> None:
        with closing(await connect(served.project.server.url)) as connection:

            async def send(prepared: bytes) -> Reply:
                reply = await connection.send(prepared)
                statuses[reply.status] += 1
                return reply

            for pair in remaining:
                await _fetch(send, headers, kind, pair, answers)

    return Fetched(answers, run(_timed(client() for _ in range(CONNECTIONS))), statuses)


def are_right(served: Served, answers: Answers) -> bool:
    """Check an even sample, and samples of the answers that a customer, or a change of the group g0 or g1, affects."""
    files, pairs = served.files, list(answers)
    overridden = [p for p in pairs if expected.overridden_group(files, p.customer) in expected.groups(files, p.job)]
    edited = [pair for pair in pairs if {"g0", "g1"} & set(expected.groups(files, pair.job))]
    sample = {pair for some in (pairs, overridden, edited) for pair in some[:: len(some) // _SAMPLE + 1]}
    wrong = sum(_values(answers[pair]) != expected.context(files, served.passwords, pair) for pair in sample)
    return meets(f"  wrong answers in a sample of {len(sample)}", wrong, 0) and bool(sample)


async def _timed(clients: Iterable[Awaitable[None]]) -> float:
    """Run the clients for at most the default timeout, and return how long they took."""
    start = time.perf_counter()
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*clients), TIMEOUT)
    return time.perf_counter() - start


async def _fetch(
    send: Callable[[bytes], Awaitable[Reply]], headers: Mapping[str, str], kind: Kind, pair: Pair, answers: Answers
) -> None:
    prefer = {"Prefer": "readings"} if kind.route == "plan" else {}
    reply = await send(request(path(pair, kind.route), {**headers, **prefer}))
    if reply.status == 200:
        answers[pair] = reply


def _values(reply: Reply) -> dict[str, str]:
    """Return each variable's value as text. A plan is evaluated as on a runner."""
    body = json.loads(reply.body)
    if "plan" not in body:
        return {name: str(value) for name, value in body["values"].items()}
    plan = plan_from_json(body["plan"])._replace(readings=readings_from_json(body.get("readings", ())))
    values = evaluate(plan, Stage.RUN, datetime.now(UTC)).values
    return {name: str(values[key].reveal()) for name, key in plan.selected}
