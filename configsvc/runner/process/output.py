"""Copy a job's output to ctx's own streams, with secrets masked.

A slow or closed reader affects the job just as it would without ctx.
"""

import errno
import os
import select
import sys
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from configsvc.runner.masking import Masker

_CHUNK = 1 << 16
_LINE_SECONDS = 0.2
"""How long to wait for the end of a partial line, when other jobs write to the same stream."""
_MAX_PIPE_BYTES = 1 << 20
_STUCK_SECONDS = 2.0
_WRITE_LOCKS = {1: threading.Lock(), 2: threading.Lock()}


def targets() -> list[int]:
    """Return the descriptors to relay to: only one if stdout and stderr are the same file, to keep the order."""
    with suppress(OSError):
        if os.path.samestat(os.fstat(1), os.fstat(2)) and os.fstat(1).st_ino:
            return [1]
    return [1, 2]


class Relay:
    """A thread that copies one output stream.

    The job writes to `inlet`, which the caller closes. The relay must be started even if the job failed to start.
    """

    def __init__(self, target: int, secrets: Collection[str], whole_lines: bool) -> None:
        self._target = target
        self._secrets = secrets
        self._whole_lines = whole_lines
        self._outlet, self.inlet = _channel(target)
        self._has_ended = False
        self._is_writing = False
        self._last_progress = time.monotonic()
        self.error: OSError | None = None
        """The error that lost output, unless the reader simply closed the stream."""
        self._thread = threading.Thread(target=self._copy, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def finish(self, is_hurried: Callable[[], bool]) -> None:
        """Copy the remaining output after the job ends.

        This waits for a slow reader unless `is_hurried` returns true, but never for a leftover process that still
        writes.
        """
        self._has_ended, self._last_progress = True, time.monotonic()
        while self._thread.is_alive():
            self._thread.join(0.1)
            may_leave = is_hurried() if self._is_writing else sys.platform == "win32"
            if may_leave and time.monotonic() - self._last_progress > _STUCK_SECONDS:
                return

    def _copy(self) -> None:
        try:
            line, since, left, is_fed = b"", 0.0, _MAX_PIPE_BYTES, False
            while left > 0:
                has_ended = self._has_ended
                chunk = self._read()
                if chunk == b"" or (chunk is None and has_ended):
                    break
                left -= len(chunk) if chunk and has_ended else 0
                data, now = line + self._masker.feed(chunk or b""), time.monotonic()
                cut = data.rfind(b"\n") + 1 if self._whole_lines else len(data)
                if cut or not line:
                    since = now
                if now - since >= _LINE_SECONDS or len(data) - cut > _MAX_PIPE_BYTES:
                    cut = len(data)
                self._write(data[:cut])
                line, is_fed = data[cut:], True
            if is_fed:
                self._write(line + self._masker.finish())
        except OSError as error:
            self.error = None if error.errno in (errno.EPIPE, errno.ECONNRESET) else error
        finally:
            os.close(self._outlet)

    @cached_property
    def _masker(self) -> "Masker":
        """Create the masker when the job first writes or pauses, so that it does not slow down the job's start."""
        from configsvc.runner.masking import Masker

        return Masker(self._secrets)

    def _read(self) -> bytes | None:
        """Read a chunk, or return None if nothing arrives for a moment."""
        if not _is_ready(self._outlet, writing=False):
            return None
        try:
            return os.read(self._outlet, _CHUNK)
        except OSError:  # A pseudo-terminal reports its end as an error.
            return b""

    def _write(self, data: bytes) -> None:
        if not data:
            return
        view, self._is_writing = memoryview(data), True
        with _WRITE_LOCKS[self._target]:
            while view:
                try:
                    view = view[os.write(self._target, view) :]
                    self._last_progress = time.monotonic()
                except BlockingIOError:
                    _is_ready(self._target, writing=True)
        self._is_writing = False


def _is_ready(descriptor: int, writing: bool) -> bool:
    if sys.platform == "win32":
        return True
    # select() cannot take a descriptor above 1023, and macOS's poll() cannot take a terminal.
    if sys.platform == "linux":
        poll = select.poll()
        poll.register(descriptor, select.POLLOUT if writing else select.POLLIN)
        return bool(poll.poll(_LINE_SECONDS * 500))
    return any(select.select([descriptor] * (not writing), [descriptor] * writing, [], _LINE_SECONDS / 2))


def _channel(target: int) -> tuple[int, int]:
    """Open a pseudo-terminal if the target is a terminal, or else a pipe. Most programs buffer output to a pipe."""
    if sys.platform != "win32" and os.isatty(target):
        import termios

        with suppress(OSError, termios.error):
            size = termios.tcgetwinsize(target)
            outlet, inlet = os.openpty()
            modes = termios.tcgetattr(inlet)
            modes[1] &= ~termios.OPOST
            termios.tcsetattr(inlet, termios.TCSANOW, modes)
            termios.tcsetwinsize(inlet, size)
            return outlet, inlet
    return os.pipe()
