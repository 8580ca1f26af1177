"""Prometheus metrics, summed over the workers. No label holds a name from a project."""

import os
from collections import defaultdict

from prometheus_client import CollectorRegistry, Counter, Gauge, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector


class Metrics:
    def __init__(self) -> None:
        own = self._registry = CollectorRegistry()
        self._requests = Counter("ctx_requests", "Requests answered.", ["route", "status"], registry=own)
        self._seconds = Counter("ctx_request_seconds", "Time to answer, waits included.", ["route"], registry=own)
        self._watchers = Gauge("ctx_watchers", "Requests that wait.", registry=own, multiprocess_mode="livesum")
        self._audit = Gauge("ctx_audit_pending", "Unwritten audit rows.", registry=own, multiprocess_mode="livesum")
        self.vault_reads = Counter("ctx_vault_reads", "Secrets asked of Vault.", ["outcome"], registry=own)
        # The library's counters take a lock and a file write each, which a fetch would feel.
        self._recent: dict[tuple[str, int], list[float]] = defaultdict(lambda: [0, 0])

    def answered(self, route: str, status: int, seconds: float) -> None:
        sums = self._recent[route, status]
        sums[0] += 1
        sums[1] += seconds

    def publish(self, watchers: int, pending: int) -> None:
        while self._recent:
            (route, status), (count, seconds) = self._recent.popitem()
            self._requests.labels(route, status).inc(count)
            self._seconds.labels(route).inc(seconds)
        self._watchers.set(watchers)
        self._audit.set(pending)

    def text(self) -> bytes:
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self._registry)
        everyone = CollectorRegistry()
        MultiProcessCollector(everyone)  # type: ignore[no-untyped-call]
        return generate_latest(everyone)
