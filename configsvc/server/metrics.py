"""Prometheus metrics, summed over the workers. No label contains a name from a project."""

import os
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime

from prometheus_client import CollectorRegistry, Counter, Gauge, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from configsvc.model.access import EXPIRY_WARNING, Token
from configsvc.model.problems import Problem


class Metrics:
    def __init__(self) -> None:
        registry = self._registry = CollectorRegistry()
        self._requests = Counter("ctx_requests", "Requests answered.", ["route", "status"], registry=registry)
        self._seconds = Counter("ctx_request_seconds", "Time to answer, waits included.", ["route"], registry=registry)
        self._watchers = Gauge(
            "ctx_watchers", "Requests waiting for a change.", registry=registry, multiprocess_mode="livesum"
        )
        self._audit = Gauge(
            "ctx_audit_pending", "Unwritten audit rows.", registry=registry, multiprocess_mode="livesum"
        )
        self._vault_reads = Counter("ctx_vault_reads", "Secret reads sent to Vault.", ["outcome"], registry=registry)
        self._secret_reads = Counter("ctx_secret_reads", "Secrets read.", ["kind", "outcome"], registry=registry)
        self._built = Counter("ctx_responses_built", "Contexts and plans that were not cached.", registry=registry)
        self.responses_built = 0
        self.overloads = Counter("ctx_overloads", "Requests refused for overload.", registry=registry)
        # Requests are summed here first, since each update of a library counter takes a lock and writes to a file.
        self._recent: dict[tuple[str, int], list[float]] = defaultdict(lambda: [0, 0])

    def answered(self, route: str, status: int, seconds: float) -> None:
        sums = self._recent[route, status]
        sums[0] += 1
        sums[1] += seconds

    def secret_read(self, kind: str, found: object) -> None:
        outcome = found.code if isinstance(found, Problem) else "ok"
        self._secret_reads.labels(kind, outcome).inc()
        if kind == "vault":
            self._vault_reads.labels(outcome).inc()

    def publish(self, watchers: int, pending: int) -> None:
        while self._recent:
            (route, status), (count, seconds) = self._recent.popitem()
            self._requests.labels(route, status).inc(count)
            self._seconds.labels(route).inc(seconds)
        self._built.inc(self.responses_built)
        self.responses_built = 0
        self._watchers.set(watchers)
        self._audit.set(pending)

    def text(self) -> bytes:
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self._registry)
        all_workers = CollectorRegistry()
        MultiProcessCollector(all_workers)  # type: ignore[no-untyped-call]
        return generate_latest(all_workers)


def token_metrics(tokens: Iterable[Token]) -> bytes:
    """Return the metrics of one project's tokens. A token that has been rotated needs no more attention."""
    registry, now = CollectorRegistry(), datetime.now(UTC)
    ends = [token.expires for token in tokens if token.expires and token.shown_state(now) == "active"]
    # These are not Gauges, which would write to the files that the workers share.
    count = sum(end - now <= EXPIRY_WARNING for end in ends)
    families = [GaugeMetricFamily("ctx_tokens_expiring", "Tokens that expire within 14 days.", count)]
    if ends:
        name = "ctx_token_next_expiry_timestamp_seconds"
        families.append(GaugeMetricFamily(name, "When the next token expires.", min(ends).timestamp()))
    registry.register(_Fixed(families))
    return generate_latest(registry)


class _Fixed(Collector):
    def __init__(self, families: list[GaugeMetricFamily]) -> None:
        self._families = families

    def collect(self) -> list[GaugeMetricFamily]:
        return self._families
