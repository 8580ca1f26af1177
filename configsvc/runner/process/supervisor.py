"""Supervise jobs: forward each signal once, mask their output, return their status and leave no process behind."""

import os
import signal
import sys
import threading
from collections.abc import Collection
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any, Self

from configsvc.model.problems import Problem, Refusal
from configsvc.runner.delivery import Launch
from configsvc.runner.process.start_checks import cannot_start, check, open_standard_streams

if sys.platform == "win32":
    from configsvc.runner.process.windows import Process
else:
    from configsvc.runner.process.posix import Process

if TYPE_CHECKING:
    from configsvc.runner.process.output import Relay


def _signals(*names: str) -> list[int]:
    return [int(getattr(signal, name)) for name in names if hasattr(signal, name)]


_TERMINATING = _signals("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
_NON_TERMINATING = _signals("SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM")
"""A job may keep running after these. For example, Java prints its threads on SIGQUIT."""


class Interrupted(SystemExit):
    """A signal arrived while no job was running."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.number = number


def exit_by_signal(number: int) -> None:
    """End this process with the signal, or return if that is not possible.

    A shell stops its script only if the command was killed by the signal.
    """
    if sys.platform != "win32" and number in _TERMINATING:  # QUIT would dump the secrets in a core file.
        _flush()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)


def _flush() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError, ValueError):
            stream.flush()


class Supervisor:
    """Runs jobs and forwards signals to them. Enter it on the main thread.

    If no job is running, a signal raises Interrupted. Between two jobs, a non-terminating signal is dropped.
    """

    def __init__(self) -> None:
        self.interrupted: int | None = None
        """The first terminating signal received. No job starts after it."""
        self._previous_handlers: dict[int, Any] = {}
        self._running: set[Process] = set()
        self._spare: list[Process] = []
        """A process prepared for the first job, so that its keeper starts while the context is being resolved."""
        self._active_runs = 0
        self._has_begun = False
        self._is_closed = False
        self._lock = threading.Condition(threading.RLock())  # The handler may interrupt the thread that holds it.

    def __enter__(self) -> Self:
        open_standard_streams()
        if threading.current_thread() is threading.main_thread():
            for number in (*_TERMINATING, *_NON_TERMINATING):
                # A signal that ctx ignores, as under nohup, is ignored by the job too.
                if (handler := signal.getsignal(number)) not in (signal.SIG_IGN, None):
                    self._previous_handlers[number] = handler
            # Otherwise the system would discard the exit status.
            if sys.platform != "win32" and signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        with suppress(OSError):  # Starting the job tries again, and reports the error.
            self._spare.append(Process(list(self._previous_handlers)))
        for number in self._previous_handlers:
            signal.signal(number, self._on_signal)
        return self

    def __exit__(self, *_: object) -> None:
        try:
            with self._lock:
                self._is_closed = True
                for process in self._running:
                    process.end()
                self._lock.wait_for(lambda: not self._active_runs)
        finally:
            for number, handler in self._previous_handlers.items():
                signal.signal(number, handler)
            while self._spare:
                self._spare.pop().close()

    def run(self, launch: Launch, secrets: Collection[str], *, stdin: bool = True) -> int:
        """Run a job and return its exit status, or 128 + N if signal N killed it. This is thread-safe.

        Without `stdin`, the job reads nothing and is assumed to run beside others, so its output lines are kept whole.
        """
        check(launch)
        relays: list[Relay] = []
        with ExitStack() as stack:
            with self._lock:
                self._active_runs += 1
                self._has_begun = True
                spare = self._spare.pop() if self._spare else None
            stack.callback(self._leave)
            stack.callback(self._drain, relays)
            try:
                process = spare or Process(list(self._previous_handlers))
                stack.callback(self._forget, process)
                with self._lock:
                    self._running.add(process)
                    if self.interrupted or self._is_closed:
                        return 128 + (self.interrupted or signal.SIGTERM)
                self._start(process, launch, secrets, stdin, relays)
                status = process.wait()
            except OSError as error:
                raise cannot_start(launch, error.errno) from None
        if not status and (lost := next((relay.error for relay in relays if relay.error), None)):
            message = f"The job succeeded, but not all of its output could be written: {lost.strerror}."
            raise Refusal(Problem("output-lost", message, "Check where the output goes."))
        return status

    def _start(
        self, process: Process, launch: Launch, secrets: Collection[str], stdin: bool, relays: list["Relay"]
    ) -> None:
        _flush()
        null_input = None if stdin else os.open(os.devnull, os.O_RDONLY)
        try:
            if secrets:
                from configsvc.runner.process.output import Relay, targets

                relays.extend(Relay(target, secrets, not stdin or self._active_runs > 1) for target in targets())
            stdout, stderr = (relays[0].inlet, relays[-1].inlet) if relays else (None, None)
            process.start(launch, (null_input, stdout, stderr))
        finally:
            for descriptor in (null_input, *(relay.inlet for relay in relays)):
                if descriptor is not None:
                    os.close(descriptor)
            for relay in relays:
                relay.start()

    def _forget(self, process: Process) -> None:
        with self._lock:
            self._running.discard(process)
        process.close()

    def _drain(self, relays: list["Relay"]) -> None:
        for relay in relays:
            relay.finish(lambda: self.interrupted is not None or self._is_closed)

    def _leave(self) -> None:
        with self._lock:
            self._active_runs -= 1
            self._lock.notify_all()

    def _on_signal(self, number: int, _: object) -> None:
        with self._lock:
            for process in self._running:
                process.send_signal(number)
            # A second signal must not interrupt the cleanup that the first one began.
            if self.interrupted is None and (number in _TERMINATING or not self._has_begun):
                self.interrupted = number
                if not self._active_runs:
                    raise Interrupted(number)
