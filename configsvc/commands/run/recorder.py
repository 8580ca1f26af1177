"""Send the reports of runs to the store from a background thread: their starts, heartbeats and ends.

It never delays a job. A failure is retried for as long as a job runs, and one that remains is a warning.
The end of a failed run that had a rollout is retried a little longer, since it may pause that rollout.
"""

import os
import sys
import time
from collections.abc import Iterable
from contextlib import closing
from contextvars import copy_context
from functools import cached_property
from threading import Event, Lock, Thread
from types import TracebackType
from typing import TYPE_CHECKING, Self

from configsvc.commands.shared.arguments import Arguments
from configsvc.commands.shared.stores import Stores
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.model.runs import RunDetails, RunReport
from configsvc.runner.tree.pinned_files import PinnedFiles

if TYPE_CHECKING:
    from configsvc.commands.run.recording import Recording

_BATCH_SIZE = 256
"""In runs. It is enough for the heartbeats of all the rows that can run at once."""

# In seconds.
_BATCH_INTERVAL = 0.5
_FIRST_HEARTBEAT = 10.0
_LONGEST_HEARTBEAT = 60.0
_LONGEST_RETRY = 15.0
_LAST_RETRIES = (0.2, 1.0)
_MAX_TIMEOUT = 5.0
_DIGEST_WAIT = 1.0
"""How long the exit of `ctx run` may wait for the digest of a large workspace."""

_HEARTBEATS_UNTIL_LOST = 3


class Recorder:
    def __init__(self, arguments: Arguments, stores: Stores, has_store: bool) -> None:
        if has_store:
            stores.require_database_support()  # Refuse now, rather than start a run that cannot be recorded.
        self._arguments = arguments._replace(timeout=min(arguments.timeout, _MAX_TIMEOUT))
        self._stores = stores
        self._has_store = has_store
        self._lock = Lock()
        self._running: dict[Recording, None] = {}
        self._due: dict[Recording, None] = {}
        """The runs of which the store has not heard the latest, oldest first."""
        self._sent: dict[Recording, RunDetails | None] = {}
        """The running runs that the store knows, with the details that it has."""
        self._heartbeat = _FIRST_HEARTBEAT
        self._finished = Event()
        self._thread = Thread(target=copy_context().run, args=(self._send_until_finished,), daemon=True)
        self.warnings: list[Problem] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, failure: object, traceback: TracebackType | None) -> None:
        self._finished.set()
        if self._thread.ident:
            self._thread.join()

    def add(self, recording: "Recording") -> None:
        """Note that a run has started or ended."""
        with self._lock:
            if self._has_store:
                self._due[recording] = None
                if not self._thread.ident:  # Only now, since CEL starts faster while there is one thread.
                    self._thread.start()
            if recording.ended:
                self._running.pop(recording, None)
            else:
                self._running[recording] = None

    def warn(self, failure: Exception) -> None:
        cause = " ".join(str(failure).splitlines()) if isinstance(failure, Refusal) else type(failure).__name__
        message = "This run may be missing from the audit log and from `ctx runs`."
        self.warnings[:1] = [Problem("audit-unwritten", message, cause, warning=True)]

    def _warn_of_unsent(self, failure: Exception, recordings: "Iterable[Recording]") -> None:
        self.warn(failure)
        if names := _rollouts_of_failures(recordings):
            message = f"The store may not know of this failure, so it may not pause the rollout {', '.join(names)}."
            hint = "Check `ctx rollout list`. Run the job again, or postpone the later stages."
            self.warnings[1:] = [Problem("rollout-not-paused", message, hint, warning=True)]

    @cached_property
    def actor(self) -> str:
        from getpass import getuser

        try:
            return self._arguments.environ.get("CTX_AUTHOR") or getuser()
        except (OSError, KeyError):
            return "unknown"

    @cached_property
    def host(self) -> str:
        if sys.platform == "win32":
            from socket import gethostname

            return gethostname()
        return os.uname().nodename  # Every job would pay for importing socket.

    @cached_property
    def credentials(self) -> dict[str, str]:
        from configsvc.commands.run.details import credentials

        return credentials(self._arguments.environ)

    @cached_property
    def files(self) -> str | None:
        """Return the digest of the files that the runs read, if they read files and it can be had in time."""
        workspace = self._stores.workspace
        if not isinstance(workspace, PinnedFiles):
            return None
        from configsvc.commands.shared.sync.files import published_digest

        deadline = time.monotonic() + _DIGEST_WAIT
        return workspace.digest(
            lambda: published_digest(workspace, lambda: bool(self._running) or time.monotonic() < deadline)
        )

    def _send_until_finished(self) -> None:
        pause, next_heartbeat = _BATCH_INTERVAL, time.monotonic() + self._heartbeat
        last_retries = list(_LAST_RETRIES)
        while True:
            is_last = self._finished.wait(pause)
            if time.monotonic() >= next_heartbeat:
                self._heartbeat = min(2 * self._heartbeat, _LONGEST_HEARTBEAT)
                next_heartbeat = time.monotonic() + self._heartbeat
                with self._lock:
                    self._due |= self._running
            try:
                self._send_due()
            except Exception as failure:  # No failure here may hide the job's exit status.
                if self._finished.is_set():  # So the exit usually waits for one timeout at most.
                    if not (last_retries and _rollouts_of_failures(self._due)):
                        return self._warn_of_unsent(failure, self._due)
                    time.sleep(last_retries.pop(0))
                pause = min(2 * pause, _LONGEST_RETRY)
            else:
                if is_last:
                    return None
                pause = _BATCH_INTERVAL

    def _send_due(self) -> None:
        with self._lock:
            due = list(self._due)
        if not due:
            return
        for recording in due:
            recording.details()  # During an outage, this keeps the contexts of finished rows from piling up.
        with closing(self._arguments.stores()) as stores:
            stores.workspace = self._stores.workspace  # The files as the runs read them.
            for first in range(0, len(due), _BATCH_SIZE):
                self._send(stores, due[first : first + _BATCH_SIZE])

    def _send(self, stores: Stores, batch: "list[Recording]") -> None:
        runs = stores.store.runs
        ends = {recording: recording.ended for recording in batch}
        details = {recording: recording.details() for recording in batch}
        reports = [report for one in batch for report in self._reports(one, ends[one], details[one])]
        try:
            runs.record(reports, self.actor)
        except Refusal as refusal:
            if refusal.status not in (Status.DENIED, Status.USAGE):
                raise
            if any(ends.values()):  # Sending the same again would not help, and would hold up later runs.
                self._warn_of_unsent(refusal, batch)
        else:
            self._sent |= details
        with self._lock:
            for recording, end in ends.items():
                if end is recording.ended:
                    del self._due[recording]
                if end:
                    self._sent.pop(recording, None)

    def _reports(self, recording: "Recording", end: RunReport | None, details: RunDetails | None) -> list[RunReport]:
        """Return what the store has yet to hear of a run. A start goes before its end, since it tells the time."""
        reports = [end] if end else []
        if not end or (recording.has_started and recording not in self._sent):
            lost_after = max(1, round(_HEARTBEATS_UNTIL_LOST * self._heartbeat))
            reports.insert(0, recording.running_report()._replace(lost_after=lost_after))
        if details is not self._sent.get(recording):
            reports[-1] = reports[-1]._replace(details=details)
        return reports


def _rollouts_of_failures(recordings: "Iterable[Recording]") -> list[str]:
    ends = (recording.ended for recording in recordings)
    return sorted({name for end in ends if end and end.status for name in end.rollouts or ()})
