"""Record runs in the store's audit log from a background thread. It never delays a job, and a failure is a warning."""

from contextlib import closing
from threading import Event, Lock, Thread
from types import TracebackType
from typing import Self

from configsvc.commands.shared.arguments import Arguments
from configsvc.model.access import RunRecord
from configsvc.model.problems import Problem, Refusal

_BATCH_SECONDS = 0.5
_BATCH_SIZE = 200
_MAX_TIMEOUT = 5.0


class RunAudit:
    def __init__(self, arguments: Arguments, has_store: bool) -> None:
        self._arguments = arguments._replace(timeout=min(arguments.timeout, _MAX_TIMEOUT))
        self._has_store = has_store
        self._pending: list[RunRecord] = []
        self._lock = Lock()
        self._finished = Event()
        self._thread = Thread(target=self._write_all, daemon=True)
        self.warnings: list[Problem] = []

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, kind: object, failure: object, traceback: TracebackType | None) -> None:
        self._finished.set()
        self._thread.join()

    def add(self, record: RunRecord) -> None:
        if self._has_store:
            with self._lock:
                self._pending.append(record)

    def _write_all(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._finished.wait(_BATCH_SECONDS)
            with self._lock:
                records, self._pending = self._pending, []
            if records:
                self._write(records)

    def _write(self, records: list[RunRecord]) -> None:
        try:
            with closing(self._arguments.stores()) as stores:
                for start in range(0, len(records), _BATCH_SIZE):
                    stores.store.admin.record_runs(records[start : start + _BATCH_SIZE], self._actor())
        except Exception as failure:  # No failure here may hide the job's exit status.
            cause = " ".join(str(failure).splitlines()) if isinstance(failure, Refusal) else type(failure).__name__
            self.warnings = [
                Problem("audit-unwritten", "This run may be missing from the audit log.", cause, warning=True)
            ]

    def _actor(self) -> str:
        from getpass import getuser

        try:
            return self._arguments.environ.get("CTX_AUTHOR") or getuser()
        except (OSError, KeyError):
            return "unknown"
