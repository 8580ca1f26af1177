"""Run a job with its context, once or for each row. Nothing starts until every start is known to be valid."""

from contextlib import closing
from threading import Event, Lock, Thread
from types import TracebackType
from typing import Self

from configsvc.commands.shared.arguments import Arguments
from configsvc.model.access import RunRecord
from configsvc.model.problems import Problem, Refusal

_BATCH_SECONDS = 0.5
_BATCH = 200
_LONGEST_WAIT = 5.0


class RunAudit:
    def __init__(self, asked: Arguments, has_store: bool) -> None:
        self._asked = asked._replace(timeout=min(asked.timeout, _LONGEST_WAIT))
        self._has_store = has_store
        self._waiting: list[RunRecord] = []
        self._lock = Lock()
        self._is_over = Event()
        self._thread = Thread(target=self._write_all, daemon=True)
        self.warnings: list[Problem] = []

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, kind: object, failure: object, traceback: TracebackType | None) -> None:
        self._is_over.set()
        self._thread.join()

    def add(self, record: RunRecord) -> None:
        if self._has_store:
            with self._lock:
                self._waiting.append(record)

    def _write_all(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._is_over.wait(_BATCH_SECONDS)
            with self._lock:
                records, self._waiting = self._waiting, []
            if records:
                self._write(records)

    def _write(self, records: list[RunRecord]) -> None:
        try:
            with closing(self._asked.stores()) as stores:
                for start in range(0, len(records), _BATCH):
                    stores.store.admin.record_runs(records[start : start + _BATCH], self._actor())
        except Exception as failure:  # Whatever it is, the job's status must come back.
            cause = " ".join(str(failure).splitlines()) if isinstance(failure, Refusal) else type(failure).__name__
            self.warnings = [Problem("audit-unwritten", "The audit may lack this run.", cause, warning=True)]

    def _actor(self) -> str:
        from getpass import getuser

        try:
            return self._asked.environ.get("CTX_AUTHOR") or getuser()
        except (OSError, KeyError):
            return "unknown"
