"""Offer a worker five times as many new contexts as it can answer, at a steady rate that does not wait for replies."""

import asyncio
import json
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import cycle, islice

from benchmarks.measure import meets
from benchmarks.storm.expected import Pair
from benchmarks.storm.fetches import PLAIN, Answers, are_right, authorized, in_turn, path
from benchmarks.storm.http import NO_REPLY, Connection, Reply, connect, request, run
from benchmarks.storm.site import Served, Site
from benchmarks.worker import cpu_seconds, peak_megabytes
from configsvc.commands.shared.stores import TIMEOUT
from tests.support.servers import Server

FACTOR = 5
_SHORT_TIMEOUT = 1.0
_MAX_CONNECTIONS = 18_000
_TICK_SECONDS = 0.002
_OPEN_CONNECTIONS = 10_000
"""They are opened beforehand, since the generator cannot open them as fast as it sends."""
_LONGEST_LAG = 0.1
"""A request that is this late is not sent, so that a generator that has fallen behind can catch up."""
_IDLE_SECONDS, _IDLE_SHARE, _LONGEST_WAIT = 0.25, 0.1, 5


def overload(site: Site) -> Iterator[bool]:
    """Overload a worker with clients that have the default timeout, and another with clients that leave sooner."""
    for timeout, seconds in ((TIMEOUT, TIMEOUT + 2), (_SHORT_TIMEOUT, 6)):
        with site.serving() as served:
            # An estate below half of the full scale may run out of pairs, and repeat them.
            pairs, server = cycle(site.pairs()), served.project.server
            best = max(in_turn(served, PLAIN, list(islice(pairs, len(site.jobs)))).rate for _ in range(3))
            load = _OpenLoop(served, timeout)
            run(load.offer(list(islice(pairs, int(FACTOR * best * seconds))), seconds))
            busy, megabytes = _seconds_until_idle(server), peak_megabytes(server)
        offered, goodput, delays = load.sent / seconds, len(load.answers) / seconds, sorted(load.refusal_delays)
        print(
            f"Clients that leave after {timeout:g} s: the best rate is {best:,.0f} /s. Of {offered:,.0f} /s for"
            f" {seconds:g} s, {goodput:,.0f} /s were answered, which is {goodput / best:.2f} of the best.\n"
            f"{len(delays):,} got a 503, {load.left:,} left at their timeout.\n"
            f"The worker used {load.worker_cpu / seconds:.2f} cores and peaked at {megabytes:.0f} MB;"
            f" the generator used {load.cpu / seconds:.2f} cores"
        )
        yield meets("  the intended load / the load that was sent", FACTOR * best / offered, 1.1)
        yield meets(
            "  the best rate / the rate of answers", best / (goodput or 1), 1 / 0.8 if timeout == TIMEOUT else None
        )
        yield meets("  s until a 503, p99", delays[len(delays) * 99 // 100] if delays else seconds, 1)
        yield meets("  failures other than a 503 `overloaded` with Retry-After", load.unclear_failures(), 0)
        if timeout == TIMEOUT:
            yield meets("  clients that got no reply", load.left, 0)
        yield meets("  s until the worker is idle, once all have left", busy, 1)
        yield are_right(served, load.answers)


class _OpenLoop:
    """Sends each request when it is due, as a proxy would: on an idle connection if there is one, or on a new one.

    No client retries. Times count from when a request was due, so a generator that lags cannot flatter the server.
    """

    def __init__(self, served: Served, timeout: float) -> None:
        self.answers: Answers = {}
        self.refusal_delays: list[float] = []
        self.sent = self.left = 0
        self.cpu = self.worker_cpu = 0.0
        self._served, self._timeout = served, timeout
        self._failures = Counter[tuple[int, bool, bytes]]()
        self._idle: list[Connection] = []
        self._connecting: dict[int, asyncio.Task[None]] = {}
        self._waiting: dict[int, Connection | None] = {}
        """The connection of each request that has no reply yet, by its number."""

    async def offer(self, pairs: list[Pair], seconds: float) -> None:
        """Spread the requests evenly over this time. At its end, every client that still waits leaves."""
        headers = authorized(self._served)
        prepared = [request(path(pair), headers) for pair in pairs]
        for _ in range(min(_OPEN_CONNECTIONS, len(pairs))):
            self._idle.append(await connect(self._served.project.server.url))
        await asyncio.to_thread(_seconds_until_idle, self._served.project.server)
        self._pairs, self._interval, self._start = pairs, seconds / len(pairs), time.perf_counter()
        started, due = deque[int](), 0
        cpu, worker_cpu = time.process_time(), cpu_seconds(self._served.project.server)
        while (now := time.perf_counter() - self._start) < seconds:
            while started and started[0] * self._interval + self._timeout < now:
                self.left += self._leave(started.popleft())
            first, due = max(due, int((now - _LONGEST_LAG) / self._interval)), int(now / self._interval)
            for number in range(first, due)[: _MAX_CONNECTIONS - len(self._waiting)]:
                started.append(number)
                self._begin(number, prepared[number])
            await asyncio.sleep(_TICK_SECONDS)
        self.cpu, self.worker_cpu = time.process_time() - cpu, cpu_seconds(self._served.project.server) - worker_cpu
        for number in started:
            self._leave(number)
        for connection in self._idle:
            connection.close()

    def unclear_failures(self) -> int:
        def is_clear(status: int, has_retry_after: bool, body: bytes) -> bool:
            return status == 503 and has_retry_after and json.loads(body)["problems"][0]["code"] == "overloaded"

        return sum(count for failure, count in self._failures.items() if not is_clear(*failure))

    def _begin(self, number: int, prepared: bytes) -> None:
        self._waiting[number] = None
        while self._idle:
            if not (connection := self._idle.pop()).transport.is_closing():
                self._send(number, prepared, connection)
                return
        self._connecting[number] = asyncio.create_task(self._connect(number, prepared))

    async def _connect(self, number: int, prepared: bytes) -> None:
        with suppress(OSError):  # The client then counts as one that left without a reply.
            self._send(number, prepared, await connect(self._served.project.server.url))
        del self._connecting[number]

    def _send(self, number: int, prepared: bytes, connection: Connection) -> None:
        self.sent += 1
        self._waiting[number] = connection
        connection.send(prepared).add_done_callback(partial(self._record, number))

    def _record(self, number: int, done: asyncio.Future[Reply]) -> None:
        if not (connection := self._waiting.pop(number, None)):
            return
        if (reply := done.result()) is not NO_REPLY:
            self._idle.append(connection)
        if reply.status == 200:
            self.answers[self._pairs[number]] = reply
            return
        self._failures[reply.status, b"\r\nretry-after: " in reply.head.lower(), reply.body] += 1
        if reply.status == 503:
            self.refusal_delays.append(time.perf_counter() - self._start - number * self._interval)

    def _leave(self, number: int) -> bool:
        """Close a request's connection if it still waits, and return whether it did."""
        was_waiting = number in self._waiting
        if connecting := self._connecting.pop(number, None):
            connecting.cancel()
        if connection := self._waiting.pop(number, None):
            connection.close()
        return was_waiting


def _seconds_until_idle(server: Server) -> float:
    """Return how long it takes until a quarter of a second begins in which the worker hardly uses the CPU."""
    start = time.perf_counter()
    while (waited := time.perf_counter() - start) < _LONGEST_WAIT:
        before = cpu_seconds(server)
        time.sleep(_IDLE_SECONDS)
        if cpu_seconds(server) - before <= _IDLE_SHARE * _IDLE_SECONDS:
            break
    return waited
