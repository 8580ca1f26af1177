"""Run the work of building responses on one thread, and refuse work that could not be done in time.

A burst waits in the queue. Past its limits a request is refused at once, so the work that was accepted still finishes.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from configsvc.model.problems import Refusal
from configsvc.server.http.replies import overloaded
from configsvc.server.http.request_context import RequestContext
from configsvc.server.settings import QUEUED_REQUESTS

Result = TypeVar("Result")

_SHORT_QUEUE = 64
"""Behind a queue no longer than this, noticing that a client has left costs more than it saves."""


class _Job(NamedTuple):
    work: Callable[[], Any]
    future: "asyncio.Future[Any]"
    request_context: RequestContext | None
    queued: float


class WorkQueue:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._waiting: deque[_Job] = deque()
        self._continuing: deque[_Job] = deque()
        self._finished: deque[tuple[asyncio.Future[Any], Any, BaseException | None]] = deque()
        self._has_work = threading.Event()
        self._is_delivery_due = False
        threading.Thread(target=self._work, name="compute", daemon=True).start()

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def is_full(self) -> bool:
        try:
            waited = time.monotonic() - self._waiting[0].queued
        except IndexError:
            return False
        return len(self._waiting) >= QUEUED_REQUESTS or waited > self._timeout / 2

    def run(self, work: Callable[[], Result], request_context: RequestContext | None) -> "asyncio.Future[Result]":
        """Queue work for a request. It is refused if the queue is full, the client leaves, or it waits too long.

        Work without a request continues something that was accepted earlier. It goes first, and is never refused.
        """
        if request_context and self.is_full:
            raise overloaded()
        if request_context and len(self._waiting) > _SHORT_QUEUE:
            request_context.disconnection()
        job = _Job(work, asyncio.get_running_loop().create_future(), request_context, time.monotonic())
        (self._waiting if request_context else self._continuing).append(job)
        if not self._has_work.is_set():
            self._has_work.set()
        return job.future

    def _work(self) -> None:
        while self._has_work.wait():
            self._has_work.clear()
            while queue := self._continuing or self._waiting:
                self._do(queue.popleft())

    def _do(self, job: _Job) -> None:
        try:
            request_context = job.request_context
            if request_context and (request_context.has_left or time.monotonic() - job.queued > self._timeout):
                raise overloaded()
            self._finished.append((job.future, job.work(), None))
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
