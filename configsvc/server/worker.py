"""One worker process: create its components, run its background tasks, and shut it down gracefully."""

import asyncio
import gc
import logging
import os
import signal
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from types import FrameType

from configsvc.db.database import Database
from configsvc.model.browser_login import LOGIN_PREFIX
from configsvc.model.jwts import JWT_PREFIX
from configsvc.model.problems import Refusal
from configsvc.server import run_cleanup
from configsvc.server.audit import AuditBuffer
from configsvc.server.auth.logins import Logins
from configsvc.server.auth.tokens import Authenticator
from configsvc.server.auth.workloads import Workloads
from configsvc.server.fetch.evaluation import AnswerBuilder
from configsvc.server.fetch.handler import FetchHandler
from configsvc.server.fetch.job_state import JobStateReader
from configsvc.server.fetch.parts import PartCache
from configsvc.server.fetch.references import ReferenceHandler
from configsvc.server.fetch.response_cache import ResponseCache
from configsvc.server.fetch.revisions import Revisions
from configsvc.server.fetch.rollouts import Rollouts
from configsvc.server.fetch.sources import Sources
from configsvc.server.fetch.watchers import Watchers
from configsvc.server.logs import log
from configsvc.server.metrics import Metrics
from configsvc.server.settings import SECRET_SECONDS, WorkerConfig
from configsvc.server.state_tracker import StateTracker
from configsvc.server.thread_pool import ThreadPool
from configsvc.server.token_upkeep import TokenUpkeep
from configsvc.server.turns import SWITCH_SECONDS, Turns
from configsvc.server.webhook_sender import WebhookSender
from configsvc.server.work_queue import WorkQueue

_NEW_OBJECTS = 5000
_COLLECTIONS_BEFORE_FULL = 20
_QUIET_REQUESTS_A_SECOND = 20


class Worker:
    def __init__(self, config: WorkerConfig) -> None:
        settings = config.settings
        self.config = config
        self.database = Database(config.database_url, settings.timeout)
        store_threads = ThreadPool("store", 4)
        self.state_tracker = StateTracker(self.database, store_threads, settings.timeout)
        self.logins = Logins(self.database, settings, store_threads)
        resolvers = {LOGIN_PREFIX: self.logins.resolve, JWT_PREFIX: Workloads(settings.timeout).resolve}
        self.authenticator = Authenticator(self.state_tracker, settings.failed_logins, resolvers)
        self.audit_buffer = AuditBuffer(self.database)
        self.metrics = Metrics()
        self.turns = Turns()
        self.queue = WorkQueue(self.turns)
        revisions = Revisions(self.database, store_threads)
        parts = self._parts = PartCache(settings.cached_values)
        sources = self._sources = Sources(
            dict(os.environ), config.workspace, settings, self.metrics, config.vault_login
        )
        rollouts, builder = Rollouts(self.database.transactions.now, store_threads), AnswerBuilder(parts, sources)
        response_cache = ResponseCache(
            revisions, rollouts, builder, sources, JobStateReader(self.database), self.queue, self.metrics
        )
        self.watchers = Watchers(self.state_tracker, response_cache, sources, settings.watchers)
        self.fetches = FetchHandler(self.authenticator, response_cache, self.watchers, self.audit_buffer)
        self.references = ReferenceHandler(self.authenticator, response_cache, sources, self.audit_buffer)
        self.overloads = 0
        """The number of requests refused for overload since that was last logged."""
        self.provider_threads = ThreadPool("oidc", 4)
        self.requests = 0
        """The number of requests in progress."""
        self._parent = config.parent
        self._arrivals = 0

    def publish_metrics(self) -> None:
        self.metrics.publish(self.watchers.count, self.audit_buffer.pending)

    @asynccontextmanager
    async def running(self, _app: object) -> AsyncIterator[None]:
        """Run the background tasks for the app's lifespan, then finish open requests and flush the audit."""
        settings = self.config.settings
        self._release_watchers_on(signal.SIGINT, signal.SIGTERM)
        tasks = [_repeat(settings.audit_seconds, self.audit_buffer.flush), _repeat(1, self._check_in)]
        tasks.append(_repeat(SECRET_SECONDS, self._forget_secrets))
        if days := settings.audit_fetch_days:
            tasks.append(_repeat(settings.audit_seconds, lambda: self.audit_buffer.prune(days)))
        token_upkeep = TokenUpkeep(self.database, self.authenticator.uses)
        tasks.append(_repeat(settings.audit_seconds, token_upkeep.run))
        webhook_sender = WebhookSender(self.database, settings, dict(os.environ))
        tasks.append(_repeat(settings.webhook_seconds, webhook_sender.poll))
        tasks.append(_repeat(run_cleanup.INTERVAL_SECONDS, run_cleanup.RunCleanup(self.database).run))
        if self.config.republishes and self.config.workspace:
            from configsvc.server.dev import POLL_SECONDS, Republisher

            republisher = Republisher(self.database, self.config.project, self.config.workspace, dict(os.environ))
            tasks.append(_repeat(POLL_SECONDS, lambda: asyncio.to_thread(republisher.poll)))
        gc.freeze()
        # With Python's own thresholds, collections would take a fifth of the time in a storm.
        gc.set_threshold(20 * _NEW_OBJECTS, 2, _COLLECTIONS_BEFORE_FULL + 10)
        tasks.append(_repeat(1, self._collect_garbage))
        sys.setswitchinterval(SWITCH_SECONDS)
        with self._sources.renewing_login():
            yield
        self.watchers.release()
        end = time.monotonic() + settings.drain_seconds
        while self.requests and time.monotonic() < end:
            await asyncio.sleep(0.02)
        await asyncio.gather(self.audit_buffer.flush(), webhook_sender.close(), token_upkeep.close())
        for task in tasks:
            task.cancel()
        log(
            "stopped",
            logging.ERROR if self.audit_buffer.pending else logging.INFO,
            unwritten_audit=self.audit_buffer.pending,
        )
        self.database.close()

    async def _check_in(self) -> None:
        """Publish the metrics, log an overload, and stop this worker if its parent process has died."""
        self.publish_metrics()
        if self.overloads:
            log("overloaded", logging.WARNING, refused=self.overloads, hint="Add workers or replicas.")
            self.metrics.overloads.inc(self.overloads)
            self.overloads = 0
        if os.getppid() != self._parent and not self.watchers.is_closing:
            signal.raise_signal(signal.SIGTERM)  # An orphaned worker would keep the port from the next server.

    async def _collect_garbage(self) -> None:
        """Collect garbage unless requests are queued, and prefer a quiet moment for a full collection."""
        arrivals, self._arrivals = self.turns.arrivals - self._arrivals, self.turns.arrivals
        new_objects, _, since_full = gc.get_count()
        if not self.queue.is_empty:
            return
        if since_full >= (3 if arrivals < _QUIET_REQUESTS_A_SECOND else _COLLECTIONS_BEFORE_FULL):
            gc.collect()
        elif new_objects > _NEW_OBJECTS:
            gc.collect(1)

    async def _forget_secrets(self) -> None:
        # An expired secret is never served. If it is soon read again and is the same, what it went into is reused.
        current = self._sources.forget(before=self.queue.oldest - SECRET_SECONDS)
        await self.queue.run(partial(self._parts.forget_readings, current), None)

    def _release_watchers_on(self, *signals: signal.Signals) -> None:
        """End waiting requests on these signals. granian waits for open requests before it tells the app to stop."""
        loop = asyncio.get_running_loop()
        previous_handlers = {number: signal.getsignal(number) for number in signals}

        def handle(number: int, frame: FrameType | None) -> None:
            loop.call_soon_threadsafe(self.watchers.release)
            if callable(granian_handler := previous_handlers[signal.Signals(number)]):
                granian_handler(number, frame)

        for number in signals:
            signal.signal(number, handle)


def _repeat(seconds: float, task: Callable[[], Awaitable[None]]) -> "asyncio.Task[None]":
    async def repeat() -> None:
        while True:
            await asyncio.sleep(seconds)
            try:
                await task()
            except Refusal as refusal:
                log("chore-delayed", logging.ERROR, cause=str(refusal))
            except Exception as failure:
                log("fault", logging.ERROR, failure)

    return asyncio.create_task(repeat())
