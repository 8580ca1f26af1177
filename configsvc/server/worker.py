"""The parts of one worker process, and its life: housekeeping while it runs, and an orderly end."""

import asyncio
import gc
import logging
import os
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from types import FrameType

from configsvc.db.database import Database
from configsvc.model.problems import Refusal
from configsvc.server.audit import AuditBuffer
from configsvc.server.auth.tokens import Authenticator
from configsvc.server.fetch.handler import FetchHandler
from configsvc.server.fetch.plan_cache import PlanCache
from configsvc.server.fetch.references import References
from configsvc.server.fetch.response_cache import ResponseCache
from configsvc.server.fetch.sources import Sources
from configsvc.server.freshness import Freshness
from configsvc.server.logs import log
from configsvc.server.metrics import Metrics
from configsvc.server.settings import Site
from configsvc.server.thread_pool import ThreadPool
from configsvc.server.webhook_sender import WebhookSender


class Worker:
    def __init__(self, site: Site) -> None:
        settings = site.settings
        self.site = site
        self.database = Database(site.database_url, settings.timeout)
        store_threads = ThreadPool("store", 4)
        self.freshness = Freshness(self.database, store_threads, settings.timeout, settings.watchers)
        self.gate = Authenticator(self.freshness, settings.failed_logins)
        self.ledger = AuditBuffer(self.database)
        self.metrics = Metrics()
        computer = ThreadPool("compute", 1)
        catalog = PlanCache(self.database, store_threads, computer, settings.cached_values)
        sources = self._sources = Sources(
            dict(os.environ), site.workspace, settings.timeout, self.metrics, site.vault_login
        )
        self.fetches = FetchHandler(
            self.gate, self.freshness, catalog, ResponseCache(catalog, sources, computer), self.ledger
        )
        self.references = References(self.gate, catalog, sources, self.ledger)
        self.provider_threads = ThreadPool("oidc", 4)
        self.requests = 0
        """Those that are being answered."""
        self._parent = os.getppid()

    def publish_metrics(self) -> None:
        self.metrics.publish(self.freshness.watchers, self.ledger.pending)

    @asynccontextmanager
    async def running(self, _app: object) -> AsyncIterator[None]:
        settings = self.site.settings
        self._release_watchers_on(signal.SIGINT, signal.SIGTERM)
        chores = [_repeat(settings.audit_seconds, self.ledger.flush), _repeat(1, self._look_around)]
        if days := settings.audit_fetch_days:
            chores.append(_repeat(settings.audit_seconds, lambda: self.ledger.prune(days)))
        courier = WebhookSender(self.database, settings, dict(os.environ))
        chores.append(_repeat(settings.webhook_seconds, courier.look))
        if self.site.republishes and self.site.workspace:
            from configsvc.server.dev import POLL_SECONDS, Republisher

            republisher = Republisher(self.database, self.site.project, self.site.workspace, dict(os.environ))
            chores.append(_repeat(POLL_SECONDS, lambda: asyncio.to_thread(republisher.look)))
        gc.freeze()
        # At the usual 700, making many plans anew sets off one full collection after another.
        gc.set_threshold(10_000)
        with self._sources.keeping_login():
            yield
        self.freshness.release_watchers()
        end = time.monotonic() + settings.drain_seconds
        while self.requests and time.monotonic() < end:
            await asyncio.sleep(0.02)
        await asyncio.gather(self.ledger.flush(), courier.close())
        for chore in chores:
            chore.cancel()
        log("stopped", logging.ERROR if self.ledger.pending else logging.INFO, unwritten_audit=self.ledger.pending)
        self.database.close()

    async def _look_around(self) -> None:
        self.publish_metrics()
        if os.getppid() != self._parent and not self.freshness.is_closing:
            signal.raise_signal(signal.SIGTERM)  # An orphan would keep the port from the next server.

    def _release_watchers_on(self, *signals: signal.Signals) -> None:
        """granian waits for open requests before it tells the app to stop, and a watcher's would stay open."""
        loop = asyncio.get_running_loop()
        earlier = {number: signal.getsignal(number) for number in signals}

        def handle(number: int, frame: FrameType | None) -> None:
            loop.call_soon_threadsafe(self.freshness.release_watchers)
            if callable(granians := earlier[signal.Signals(number)]):
                granians(number, frame)

        for number in signals:
            signal.signal(number, handle)


def _repeat(seconds: float, chore: Callable[[], Awaitable[None]]) -> "asyncio.Task[None]":
    async def repeat() -> None:
        while True:
            await asyncio.sleep(seconds)
            try:
                await chore()
            except Refusal as refusal:
                log("chore-delayed", logging.ERROR, cause=str(refusal))
            except Exception as failure:
                log("fault", logging.ERROR, failure)

    return asyncio.create_task(repeat())
