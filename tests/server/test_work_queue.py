"""Which work the queue does, in what order, and which it refuses."""

import asyncio
import threading
import time
from contextlib import asynccontextmanager
from functools import partial

import pytest

from configsvc.model.problems import Refusal
from configsvc.server import work_queue
from configsvc.server.turns import Turns
from configsvc.server.work_queue import WorkQueue


class Client:
    has_left = False

    def disconnection(self):
        pass


@asynccontextmanager
async def held_queue():
    """Provide a queue whose thread is busy until the block ends."""
    queue, started, released = WorkQueue(Turns()), threading.Event(), threading.Event()
    first = queue.run(lambda: started.set() or released.wait(60), None)
    assert await asyncio.to_thread(started.wait, 60)
    try:
        yield queue
    finally:
        released.set()
        await first


def accepted(queue, count):
    futures = []
    with pytest.raises(Refusal) as refused:
        while len(futures) < count:
            futures.append(queue.run(int, Client(), time.monotonic()))
    assert refused.value.problems[0].code == "overloaded"
    return futures


def test_accepted_work_skips_the_queue_and_nothing_is_done_for_a_client_that_left_or_waited_too_long():
    done, leaving = [], Client()

    async def run():
        async with held_queue() as queue:
            now = time.monotonic()
            jobs = [("left", leaving, now), ("new", Client(), now), ("late", Client(), now - 8), ("accepted", None, 0)]
            futures = [queue.run(partial(done.append, name), *request) for name, *request in jobs]
            leaving.has_left = True
            patch.setattr(work_queue, "_MAX_WAIT_SECONDS", 7)
        return await asyncio.gather(*futures, return_exceptions=True)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(work_queue, "_MAX_WAIT_SECONDS", 1000)
        results = asyncio.run(run())

    assert done == ["accepted", "new"]
    assert [result and result.problems[0].code for result in results] == ["overloaded", None, "overloaded", None]


@pytest.mark.parametrize(("burst_seconds", "length"), [(1000, 5000), (0, 401)])
def test_a_burst_may_fill_the_queue_and_a_lasting_overload_keeps_it_short(monkeypatch, burst_seconds, length):
    monkeypatch.setattr(work_queue, "_BURST_SECONDS", burst_seconds)
    monkeypatch.setattr(work_queue, "_MAX_WAIT_SECONDS", 1000)

    async def run():
        async with held_queue() as queue:
            futures = accepted(queue, 10_000)
        await asyncio.gather(*futures)
        return len(futures), queue.is_full

    assert asyncio.run(run()) == (length, False)


def test_a_failure_reaches_its_caller_and_the_thread_goes_on():
    async def run():
        queue = WorkQueue(Turns())
        return await asyncio.gather(queue.run(partial(int, "x"), None), queue.run(int, None), return_exceptions=True)

    failure, result = asyncio.run(run())
    assert (type(failure), result) == (ValueError, 0)
