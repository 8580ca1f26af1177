"""Record runs in the store's audit log from a background thread. It never delays a job, and a failure is a warning."""

import os
import time
from collections.abc import Sequence
from contextlib import closing
from threading import Event, Lock, Thread
from types import TracebackType
from typing import Self

from configsvc.commands.run.start import PreparedStart
from configsvc.commands.shared.arguments import Arguments
from configsvc.model.data import Data
from configsvc.model.problems import Problem, Refusal, errors
from configsvc.model.runs import RunReport

_BATCH_SECONDS = 0.5
_BATCH_SIZE = 200
_MAX_TIMEOUT = 5.0


class Recorder:
    def __init__(self, arguments: Arguments, has_store: bool) -> None:
        self._arguments = arguments._replace(timeout=min(arguments.timeout, _MAX_TIMEOUT))
        self._has_store = has_store
        self._pending: list[RunReport] = []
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

    def add(self, record: RunReport) -> None:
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

    def _write(self, records: list[RunReport]) -> None:
        try:
            with closing(self._arguments.stores()) as stores:
                for start in range(0, len(records), _BATCH_SIZE):
                    stores.store.runs.record(records[start : start + _BATCH_SIZE], self.actor)
        except Exception as failure:  # No failure here may hide the job's exit status.
            cause = " ".join(str(failure).splitlines()) if isinstance(failure, Refusal) else type(failure).__name__
            self.warnings = [
                Problem("audit-unwritten", "This run may be missing from the audit log.", cause, warning=True)
            ]

    @property
    def actor(self) -> str:
        from getpass import getuser

        try:
            return self._arguments.environ.get("CTX_AUTHOR") or getuser()
        except (OSError, KeyError):
            return "unknown"


class Recording:
    """The record of one run, from its start to its end."""

    def __init__(self, recorder: Recorder, report: RunReport) -> None:
        self.id = os.urandom(8).hex()
        self._recorder = recorder
        self._report = report
        self._began = time.monotonic()
        self._returned: Sequence[dict[str, Data]] = ()

    def start(self, ready: PreparedStart) -> None:
        self.id = ready.node.id
        self._report = self._report._replace(overridden=ready.overridden)
        self._recorder.add(self._report._replace(run=self.id))

    def collect(self, returned: Sequence[dict[str, Data]]) -> None:
        """Take what the job has returned. Call it while the run's folder exists."""
        self._returned = returned

    def end_report(self, status: int, problems: Sequence[Problem] = ()) -> RunReport:
        """Return the report that `end` would send."""
        codes = sorted({problem.code for problem in errors(problems)})
        milliseconds = int((time.monotonic() - self._began) * 1000)
        return self._report._replace(run=self.id, status=status, milliseconds=milliseconds, problems=codes)

    def end(self, status: int, problems: Sequence[Problem] = ()) -> None:
        self._recorder.add(self.end_report(status, problems))
