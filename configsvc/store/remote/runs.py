"""Record and read runs through a server. Reports are split into requests that stay within its limits on a body."""

import builtins
from collections.abc import Collection, Iterator
from datetime import datetime

from configsvc.model.limits import MIB
from configsvc.model.runs import RecordedRun, RunQuery, RunReport, id_prefix
from configsvc.store import wire
from configsvc.store.remote.connection import Connection
from configsvc.store.remote.records import read_record
from configsvc.store.run_details import DETAILS_BYTES, recordable

_MAX_REPORTS = 1000
_MAX_BYTES = 2 * MIB
_MAX_NODES = 90_000


class RemoteRuns:
    def __init__(self, connection: Connection) -> None:
        self._request = connection.request

    def record(self, reports: Collection[RunReport], author: str) -> None:
        # The store gives a new ID to a report that has none, so it would record that one twice.
        repeatable = all(report.run for report in reports)
        for texts in _batches(reports):
            self._request("POST", "runs", body=f'{{"runs": [{", ".join(texts)}]}}'.encode(), repeatable=repeatable)

    def list(self, query: RunQuery) -> builtins.list[RecordedRun]:
        given = query._asdict() | {"failed": "true" if query.failed else None}
        pairs = [(key, value.isoformat() if isinstance(value, datetime) else value) for key, value in given.items()]
        return read_record(wire.RecordedRuns, self._request("GET", "runs", pairs)).runs

    def get(self, id: str) -> RecordedRun:
        return read_record(RecordedRun, self._request("GET", f"runs/{id_prefix(id)}"))

    def last_success(self, id: str) -> RecordedRun | None:
        return read_record(wire.LastSuccess, self._request("GET", f"runs/{id_prefix(id)}/last-success")).run

    def days_kept(self) -> int:
        return read_record(wire.RunRetention, self._request("GET", "run-retention")).days

    def keep(self, days: int, author: str) -> None:
        self._request("POST", "run-retention", body={"days": days})


def report_text(report: RunReport) -> str:
    """Return a report as JSON that a server accepts. Details with very many small values are cut down further."""
    max_bytes = DETAILS_BYTES
    while _nodes(text := wire.to_text(recordable(report, max_bytes))) > _MAX_NODES and max_bytes:
        max_bytes //= 2
    return text


def _batches(reports: Collection[RunReport]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = nodes = 0
    for text in map(report_text, reports):
        size, nodes = size + len(text), nodes + _nodes(text)
        if batch and (len(batch) == _MAX_REPORTS or size > _MAX_BYTES or nodes > _MAX_NODES):
            yield batch
            batch, size, nodes = [], len(text), _nodes(text)
        batch.append(text)
    if batch:
        yield batch


def _nodes(text: str) -> int:
    """Return an upper bound for the number of keys and values in JSON text."""
    return 1 + sum(map(text.count, ",:[{"))
