"""Measure what thousands of waiting requests cost, and how soon exactly the right ones hear of a change."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, closing
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count, cycle, islice

from benchmarks.estate import GROUPS
from benchmarks.hosted import ROLLOUTS, VALUES, edit, push
from benchmarks.measure import meets
from benchmarks.storm import expected
from benchmarks.storm.expected import Pair
from benchmarks.storm.fetches import PLAIN, Answers, are_right, authorized, in_turn, path, pause_after
from benchmarks.storm.http import Connection, Reply, connect, request, run
from benchmarks.storm.site import STAND_IN, VAULT, Served, Site
from benchmarks.worker import cpu_seconds, resident_megabytes
from benchmarks.wrk import Load, show, wrk
from configsvc.server.settings import WAIT_SECONDS
from tests.server.estate import metric

_BATCH = 500
_SETTLING_SECONDS, _IDLE_SECONDS, _PATIENCE_SECONDS = 2, 10, 10
_ROUNDS, _LOAD_SECONDS, _CHANGE_AT = 3, 2, 0.2
_BUILT = "ctx_responses_built_total"


class _Watchers:
    def __init__(self, pairs: Sequence[Pair]) -> None:
        self.pairs = pairs
        self.replies: list[asyncio.Task[Reply]] = []
        self.heard: dict[int, float] = {}
        """When each watcher got a reply other than a 503, by its number."""
        self.refusals = 0

    async def watch(self, number: int, connection: Connection, prepared: bytes) -> Reply:
        while (reply := await connection.send(prepared)).status == 503:
            self.refusals += 1
            await pause_after(reply)
        self.heard[number] = time.perf_counter()
        return reply

    async def last_to_hear(self, concerned: Collection[int]) -> float:
        """Wait for these watchers, and return when the last one heard."""
        _, silent = await asyncio.wait([self.replies[number] for number in concerned], timeout=_PATIENCE_SECONDS)
        return math.inf if silent else max(self.heard[number] for number in concerned)

    def exactly(self, served: Served, concerned: Collection[int]) -> Iterator[bool]:
        """Check that these watchers got their new contexts, and that no other was disturbed."""
        yield meets("  503s, and replies to other watchers", self.refusals + len(self.heard.keys() - concerned), 0)
        if concerned:
            told = {number: reply for number in self.heard if (reply := self.replies[number].result()).status == 200}
            yield meets(f"  of {len(concerned):,} concerned, those that did not hear", len(concerned - told.keys()), 0)
            yield are_right(served, {self.pairs[number]: reply for number, reply in told.items()})


@asynccontextmanager
async def _watching(served: Served, pairs: Sequence[Pair]) -> AsyncIterator[_Watchers]:
    """Start a watcher for each pair, and begin the block when all of them wait."""
    current: Answers = {}
    for _ in range(_ROUNDS):  # A slow Vault may fail some of the first fetches.
        missing = [pair for pair in dict.fromkeys(pairs) if pair not in current]
        current |= (await asyncio.to_thread(in_turn, served, PLAIN, missing)).answers
    if current.keys() != set(pairs):
        raise TimeoutError(f"Only {len(current):,} of the contexts to watch were served in time.")
    watchers, waiting = _Watchers(pairs), partial(asyncio.to_thread, metric, served.project, "ctx_watchers")
    with ExitStack() as connections:
        for number, pair in enumerate(pairs):
            connection = connections.enter_context(closing(await connect(served.project.server.url)))
            headers = authorized(served) | {"If-None-Match": current[pair].header("ETag") or ""}
            prepared = request(f"{path(pair)}&wait={WAIT_SECONDS}", headers)
            watchers.replies.append(asyncio.create_task(watchers.watch(number, connection, prepared)))
            if number % _BATCH == 0:
                await waiting()  # Its reply shows that the server has accepted the connections before it.
        # A server that is still busy with them after this time is measured as it is.
        end = time.perf_counter() + _IDLE_SECONDS
        while await waiting() < len(pairs) and time.perf_counter() < end:
            await asyncio.sleep(0.1)
        watchers.refusals = 0
        yield watchers


def idle(site: Site) -> Iterator[bool]:
    """Measure the worker's CPU time under watchers that each have another context with secrets, then rotate one."""
    pairs = list(islice(site.pairs(), 1000 * site.scale))

    async def watch(served: Served, secrets: str) -> list[bool]:
        passwords, project, server = served.passwords, served.project, served.project.server
        sharing = {f"g{n}" for n in range(0, GROUPS * site.scale, len(passwords))}
        concerned = [n for n, pair in enumerate(pairs) if sharing & set(expected.groups(served.files, pair.job))]
        async with _watching(served, pairs) as watchers:
            await asyncio.sleep(_SETTLING_SECONDS)
            reads, cpu = metric(project, "ctx_vault_reads_total"), cpu_seconds(server)
            await asyncio.sleep(_IDLE_SECONDS)
            cpu, reads = cpu_seconds(server) - cpu, metric(project, "ctx_vault_reads_total") - reads
            print(
                f"{len(pairs):,} watchers of as many contexts, with 5 secrets from {len(passwords)} paths of {secrets}:"
                f" {reads / _IDLE_SECONDS:,.0f} reads a second, {resident_megabytes(server):.0f} MB"
            )
            passwords["secret/g0"] += " rotated"
            await asyncio.to_thread(site.vault(secrets).write, "secret/g0", {"password": passwords["secret/g0"]})
            rotated = time.perf_counter()
            print(f"A rotation reached its watchers in {await watchers.last_to_hear(concerned) - rotated:.1f} s")
            await asyncio.sleep(_SETTLING_SECONDS)
            is_idle = meets("  the worker's share of a core while they wait", cpu / _IDLE_SECONDS, 0.1)
            return [is_idle, *watchers.exactly(served, concerned)]

    for secrets in (VAULT, STAND_IN):
        with site.serving(secrets) as served:
            yield from run(watch(served, secrets))


def unrelated_changes(site: Site) -> Iterator[bool]:
    """Fetch the watched contexts with wrk, with and without a change that affects none of them."""
    pairs, numbers = list(islice(site.pairs(), 200 * site.scale)), count()

    def create_token(served: Served) -> None:
        body = {"name": f"new{next(numbers)}", "roles": ["runner"], "environments": ["Production"]}
        served.project.request("POST", "tokens", json=body).raise_for_status()

    def add_customer(served: Served) -> None:
        push(served.project, {f"environments/Test/customers/new{next(numbers)}.yaml": "g0.g0_database: new\n"})

    async def fetch_during(served: Served, change: Callable[[Served], None]) -> tuple[Load, float]:
        """Return the load's figures, and how long the change took."""
        url, paths = served.project.server.url, [path(pair) for pair in pairs]
        load = asyncio.create_task(asyncio.to_thread(wrk, url, paths, served.token, seconds=_LOAD_SECONDS))
        await asyncio.sleep(_CHANGE_AT)
        start = time.perf_counter()
        await asyncio.to_thread(change, served)
        seconds = time.perf_counter() - start
        return await load, seconds

    async def watch(served: Served) -> list[bool]:
        goals = []
        async with _watching(served, pairs) as watchers:
            print(f"{len(pairs):,} watchers of as many contexts")
            for what, change in (("a token is created", create_token), ("Test gets a customer", add_customer)):
                built = metric(served.project, _BUILT)
                rounds = [
                    ((await fetch_during(served, lambda _: None))[0], *await fetch_during(served, change))
                    for _ in range(_ROUNDS)
                ]
                await asyncio.sleep(_SETTLING_SECONDS)
                usuals, durings, seconds = zip(*rounds, strict=True)
                usual, during = show("Fetches as usual", *usuals), show(f"Fetches while {what}", *durings)
                # The counter must have counted the watched contexts, or its standing still would prove nothing.
                rebuilt = metric(served.project, _BUILT) - built if built else math.inf
                goals += [
                    meets("  responses that were built again", rebuilt, 0),
                    meets("  p99 / the usual p99", during.p99 / usual.p99, 2),
                    # The p99 leaves out a stall that begins or ends after wrk does.
                    meets("  the usual rate / the rate", usual.rate / during.rate, 2),
                    meets("  s that the slowest change took", max(seconds), _LOAD_SECONDS - _CHANGE_AT),
                ]
            return [*goals, *watchers.exactly(served, ())]

    with site.serving() as served:
        yield from run(watch(served))


def broadcast(site: Site) -> Iterator[bool]:
    """Push a change that reaches every watcher: of one group that all use, and of a group of each one's job."""
    total, contexts = 1000 * site.scale, 40 * site.scale

    async def watch(served: Served, shared: list[Pair], edited: Collection[str]) -> list[bool]:
        async with _watching(served, list(islice(cycle(shared), total))) as watchers:
            await asyncio.sleep(_SETTLING_SECONDS)
            sent = time.perf_counter()
            await asyncio.to_thread(edit, served.project, served.files, *edited)
            acknowledged = time.perf_counter()
            last = await watchers.last_to_hear(range(total))
            print(
                f"{total:,} watchers of {len(shared)} contexts of {len({pair.job for pair in shared})} jobs,"
                f" {len(edited)} edited: all heard {last - sent:.2f} s after the push was sent"
            )
            # The push's own reply may be held up by the replies to the watchers.
            published = min(acknowledged, *watchers.heard.values(), last)
            goal = 1 if len(edited) == 1 else None
            is_prompt = meets("  s from the first sign of the revision until all heard", last - published, goal)
            return [is_prompt, *watchers.exactly(served, range(total))]

    with site.serving() as served:
        using = (pair for pair in site.pairs() if "g0" in expected.groups(served.files, pair.job))
        yield from run(watch(served, list(islice(using, contexts)), [VALUES]))
    with site.serving() as served:
        shared = list(islice(site.pairs(), contexts))
        edited = {f"environments/Production/{expected.groups(served.files, pair.job)[0]}.yaml" for pair in shared}
        yield from run(watch(served, shared, edited))


def stage(site: Site) -> Iterator[bool]:
    """Let a stage begin that reaches every watcher, beside twenty rollouts in force. Nothing is pushed at that time."""
    total, path = 1000 * site.scale, f"{ROLLOUTS}/stage.yaml"

    async def watch(served: Served, shared: list[Pair]) -> list[bool]:
        async with _watching(served, list(islice(cycle(shared), total))) as watchers:
            start = datetime.now(UTC) + timedelta(seconds=_IDLE_SECONDS)
            begins = time.perf_counter() + _IDLE_SECONDS
            served.files[path] = f"set: {{g0.g0_user: staged}}\nstages: [{{from: '{start}'}}]\n"
            await asyncio.to_thread(push, served.project, {path: served.files[path]})
            spare = begins - time.perf_counter()
            await asyncio.sleep(spare - 0.01)
            early = len(watchers.heard)
            last = await watchers.last_to_hear(range(total))
            print(f"{total:,} watchers of {len(shared)} contexts, and a stage that was pushed {spare:.1f} s ahead")
            return [
                meets("  those that heard before the stage", early, 0),
                meets("  s from the stage's time until all heard", last - begins, 1),
                *watchers.exactly(served, range(total)),
            ]

    with site.serving(rollouts=True) as served:
        using = (pair for pair in site.pairs() if "g0" in expected.groups(served.files, pair.job))
        yield from run(watch(served, list(islice(using, 40 * site.scale))))
