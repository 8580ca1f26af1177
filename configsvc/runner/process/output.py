"""Carry a job's output to ctx's own, masked. The job feels a slow or a closed reader as it would without ctx."""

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
"""How long an unfinished line waits for its end, when other jobs write too."""
_LEFT_IN_A_PIPE = 1 << 20
_STUCK_SECONDS = 2.0
_TURNS = {1: threading.Lock(), 2: threading.Lock()}


def targets() -> list[int]:
    """Only standard output if both lead to one place: a single channel is what keeps their order."""
    with suppress(OSError):
        if os.path.samestat(os.fstat(1), os.fstat(2)) and os.fstat(1).st_ino:
            return [1]
    return [1, 2]


class Relay:
    """`inlet` is for the job, and the caller closes it. It must be started even if the job was not."""

    def __init__(self, target: int, secrets: Collection[str], whole_lines: bool) -> None:
        self._target = target
        self._secrets = secrets
        self._whole_lines = whole_lines
        self._outlet, self.inlet = _channel(target)
        self._has_ended = False
        self._is_writing = False
        self._moved = time.monotonic()
        self.error: OSError | None = None
        """Why output was lost, unless its reader just went away."""
        self._thread = threading.Thread(target=self._carry, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def finish(self, is_hurried: Callable[[], bool]) -> None:
        """After the job's end. Waits for a slow reader unless hurried, and never for a writer that is left."""
        self._has_ended, self._moved = True, time.monotonic()
        while self._thread.is_alive():
            self._thread.join(0.1)
            may_leave = is_hurried() if self._is_writing else sys.platform == "win32"
            if may_leave and time.monotonic() - self._moved > _STUCK_SECONDS:
                return

    def _carry(self) -> None:
        try:
            line, since, left, is_fed = b"", 0.0, _LEFT_IN_A_PIPE, False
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
                if now - since >= _LINE_SECONDS or len(data) - cut > _LEFT_IN_A_PIPE:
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
        """Made when the job first writes or pauses, so that it takes no processor from the job's start."""
        from configsvc.runner.masking import Masker

        return Masker(self._secrets)

    def _read(self) -> bytes | None:
        """None if nothing comes for a moment."""
        if not _is_ready(self._outlet, writing=False):
            return None
        try:
            return os.read(self._outlet, _CHUNK)
        except OSError:  # How a pseudo-terminal ends.
            return b""

    def _write(self, data: bytes) -> None:
        if not data:
            return
        view, self._is_writing = memoryview(data), True
        with _TURNS[self._target]:
            while view:
                try:
                    view = view[os.write(self._target, view) :]
                    self._moved = time.monotonic()
                except BlockingIOError:
                    _is_ready(self._target, writing=True)
        self._is_writing = False


def _is_ready(descriptor: int, writing: bool) -> bool:
    if sys.platform == "win32":
        return True
    if sys.platform == "linux":  # select() takes no descriptor above 1023, and macOS's poll() no terminal.
        poll = select.poll()
        poll.register(descriptor, select.POLLOUT if writing else select.POLLIN)
        return bool(poll.poll(_LINE_SECONDS * 500))
    return any(select.select([descriptor] * (not writing), [descriptor] * writing, [], _LINE_SECONDS / 2))


def _channel(target: int) -> tuple[int, int]:
    """A terminal for a terminal, since most programs hold their output back when it goes to a pipe."""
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
