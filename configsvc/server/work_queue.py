"""Run the work of building responses on one thread, and refuse work that could not be done in time.

A burst may fill a long queue. An overload that lasts would keep such a queue full, so that every answer came late. So
once the queue has overflowed, or has not been empty for a while, it is kept short and the rest are refused at once.
"""

import asyncio
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from configsvc.model.problems import Refusal
from configsvc.server.http.replies import overloaded
from configsvc.server.http.request_context import RequestContext
from configsvc.server.settings import QUEUED_REQUESTS
from configsvc.server.turns import Turns

Result = TypeVar("Result")

_SHORT_QUEUE = 64
"""A queue of this length is always allowed."""
_OVERLOAD_WAIT_SECONDS = 0.4
_BURST_SECONDS = 2.5
_MAX_WAIT_SECONDS = 9.0
"""Runners wait 10 seconds by default, and should hear the cause."""


class _Job(NamedTuple):
    work: Callable[[], Any]
    future: "asyncio.Future[Any]"
    request_context: RequestContext | None
    arrived: float


class WorkQueue:
    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self.admitted: set[RequestContext] = set()
        """The requests that have a place in the queue, but whose token is still being checked."""
        self._waiting: deque[_Job] = deque()
        self._continuing: deque[_Job] = deque()
        self._finished: deque[tuple[asyncio.Future[Any], Any, BaseException | None]] = deque()
        self._has_work = threading.Event()
        self._is_delivery_due = False
        self._busy_since = math.inf
        self._overloaded_until = -math.inf
        self._seconds_per_job = 0.001
        """A moving average."""
        threading.Thread(target=self._work, name="compute", daemon=True).start()

    @property
    def is_full(self) -> bool:
        if (length := len(self._waiting) + len(self.admitted)) <= _SHORT_QUEUE:
            return False
        now = time.monotonic()
        is_overloaded = now < self._overloaded_until or now > self._busy_since + _BURST_SECONDS
        if length >= QUEUED_REQUESTS or (is_overloaded and length * self._seconds_per_job > _OVERLOAD_WAIT_SECONDS):
            self._overloaded_until = now + _BURST_SECONDS
            return True
        return False

    @property
    def is_empty(self) -> bool:
        return not self._waiting

    @property
    def oldest(self) -> float:
        """Return when the request that has waited longest arrived, or the present time."""
        try:
            return self._waiting[0].arrived
        except IndexError:
            return time.monotonic()

    def refuses(self, request_context: RequestContext, arrived: float) -> bool:
        return self.is_full or self._is_too_late(request_context, arrived)

    def run(
        self, work: Callable[[], Result], request_context: RequestContext | None, arrived: float = 0
    ) -> "asyncio.Future[Result]":
        """Queue work for a request. It is refused if the queue is full, the client leaves, or it waits too long.

        Work without a request continues something that was accepted earlier. It is never refused, and takes turns
        with the queue.
        """
        if request_context in self.admitted:
            self.admitted.remove(request_context)
        elif request_context and self.refuses(request_context, arrived):
            raise overloaded()
        if request_context and len(self._waiting) * self._seconds_per_job > 2 * _OVERLOAD_WAIT_SECONDS:
            request_context.disconnection()  # For a shorter wait, this costs more than it saves.
        job = _Job(work, asyncio.get_running_loop().create_future(), request_context, arrived)
        (self._waiting if request_context else self._continuing).append(job)
        if not self._has_work.is_set():
            self._has_work.set()
        return job.future

    def _is_too_late(self, request_context: RequestContext, arrived: float) -> bool:
        return request_context.has_left or time.monotonic() - arrived > _MAX_WAIT_SECONDS

    def _work(self) -> None:
        while self._has_work.wait():
            self._has_work.clear()
            self._busy_since = time.monotonic()
            self._turns.begin()
            while queues := [queue for queue in (self._continuing, self._waiting) if queue]:
                for queue in queues:
                    self._do(queue.popleft())
                if self._turns.is_over():
                    self._turns.let_requests_in()
                    self._turns.begin(is_overloaded=time.monotonic() < self._overloaded_until)
            self._turns.end()
            self._busy_since = math.inf

    def _do(self, job: _Job) -> None:
        try:
            if job.request_context and self._is_too_late(job.request_context, job.arrived):
                raise overloaded()
            start = time.monotonic()
            self._finished.append((job.future, job.work(), None))
            self._seconds_per_job += (time.monotonic() - start - self._seconds_per_job) / 200
        except Refusal as refusal:
            self._finished.append((job.future, None, Refusal(*refusal.problems)))
        except Exception as failure:
            self._finished.append((job.future, None, failure))
        # Waking the event loop costs a system call, so one wake-up delivers everything that has finished.
        if not (self._is_delivery_due or job.future.get_loop().is_closed()):
            self._is_delivery_due = True
            job.future.get_loop().call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._is_delivery_due = False
        while self._finished:
            future, result, failure = self._finished.popleft()
            if future.done():
                continue
            if failure:
                future.set_exception(failure)
            else:
                future.set_result(result)
