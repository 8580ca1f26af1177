"""The keeper: a small program that is the job's parent on POSIX, and ends all its processes even if ctx is killed.

The job stays in ctx's process group, so terminals, pipelines and job control treat it as they would without ctx. The
keeper is in that group too, so a signal that it receives directly has also reached the job, and is not forwarded.

Its arguments are a socket and two pipes. It reads the job's streams, command and OS variables from the socket, so it
can start before they are known. From the first pipe it reads one byte for each signal that ctx receives; END or the end
of that pipe ends the job. To the second it writes the errno of a failed start. It exits with the job's status.
If the first pipe ended, ctx is gone, so the keeper also removes the job's private folder.

Its imports delay every job, so it has few, and none from configsvc.
"""

import marshal
import os
import select
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    import socket
    from collections.abc import Callable
else:
    import _signal as signal  # Without the enums, which take longer to import than Python takes to start.
    import _socket as socket

END = 0
"""Sent instead of a signal number, to end the job and every process that it started."""
LINGER_SECONDS = 1.0
"""How long processes that the job leaves behind, such as a `tee`, get to finish by themselves."""
GRACE_SECONDS = 10.0

assert sys.platform != "win32"

_SAME_SIGNAL_SECONDS = 0.05
"""Signals this close together count as one, since a service manager signals each process in turn."""
_REPORTED_WITHIN_SECONDS = 2.0
_NOTICED_WITHIN_SECONDS = 0.25
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


class _Keeper:
    def __init__(self, control: int) -> None:
        self._control = control
        self._prctl = _prctl()
        self._job = 0
        self._status: int | None = None
        self._is_abandoned = False
        self.is_orphaned = False
        self._pending: list[tuple[float, int]] = []
        self._seen_directly: dict[int, float] = {}
        """For each signal that the job got directly, the time until which ctx's report of it is not forwarded."""
        self._group_term = float("-inf")
        """When the process group last got TERM."""
        self._wakeup, alarm = os.pipe()
        os.set_blocking(alarm, False)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)

    def start(self, command: list[bytes], environ: dict[bytes, bytes], watched: list[int], failure: int) -> None:
        self._prctl(_PR_SET_CHILD_SUBREAPER, 1)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._job = os.fork()
        if not self._job:
            try:
                self._prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
                for number in (*watched, signal.SIGPIPE, signal.SIGXFSZ):
                    signal.signal(number, signal.SIG_DFL)
                signal.pthread_sigmask(signal.SIG_UNBLOCK, watched)
                _execute(command, environ)
            except OSError as error:
                os.write(failure, b"%d" % (error.errno or 0))
            finally:
                os._exit(127)
        for number in watched:
            signal.signal(number, signal.SIG_IGN)  # Discards a pending signal that arrived before the job existed.
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [*watched, signal.SIGCHLD])
        # Otherwise the other end of a pipe would not notice when the job closes it.
        null = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1):
            os.dup2(null, descriptor)

    def watch(self) -> int:
        """Forward signals until the job exits, end its remaining processes, and return its exit status."""
        while self._reap() and self._status is None and not self._is_abandoned:
            self._listen(max(0, self._pending[0][0] - time.monotonic()) if self._pending else None)
            while self._pending and self._pending[0][0] <= time.monotonic():
                self._forward(self._pending.pop(0)[1])
        if not self._is_abandoned:
            self._wait(LINGER_SECONDS)
        if self._reap():
            for process, group, started in self._descendants():
                if not self._has_just_had_term(group, started):
                    _kill(process, signal.SIGTERM)
            self._wait(GRACE_SECONDS)
        while self._reap() and sum(_kill(process, signal.SIGKILL) for process, *_ in self._descendants()):
            self._wait(0.1)
        return 128 + signal.SIGKILL if self._status is None else self._status

    def _has_just_had_term(self, group: int, started: float) -> bool:
        """Return whether a process recently got the group's TERM. Many programs abort their cleanup on a second one."""
        was_there = group == os.getpgrp() and started < self._group_term - _NOTICED_WITHIN_SECONDS
        return was_there and time.monotonic() < self._group_term + GRACE_SECONDS

    def _listen(self, seconds: float | None) -> None:
        poll = select.poll()
        for descriptor in [self._wakeup] if self._is_abandoned else [self._wakeup, self._control]:
            poll.register(descriptor, select.POLLIN)
        for descriptor, _ in poll.poll(None if seconds is None else seconds * 1000):
            numbers, now = os.read(descriptor, 512), time.monotonic()
            if descriptor == self._wakeup:
                self._seen_directly |= dict.fromkeys(numbers, now + _REPORTED_WITHIN_SECONDS)
                if signal.SIGTERM in numbers:
                    self._group_term = now
            elif not numbers or END in numbers:
                self._is_abandoned, self.is_orphaned = True, not numbers
            else:
                self._pending += [(now + _SAME_SIGNAL_SECONDS, number) for number in numbers]

    def _forward(self, number: int) -> None:
        now, until = time.monotonic(), self._seen_directly.get(number, 0)
        if now < until and self._shares_group():
            # Keep ignoring it for a moment, since `timeout` signals both its child and its group.
            self._seen_directly[number] = min(until, now + _SAME_SIGNAL_SECONDS)
        else:
            _kill(self._job, number)

    def _shares_group(self) -> bool:
        try:
            return os.getpgid(self._job) == os.getpgrp()
        except OSError:
            return False

    def _wait(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while self._reap() and (left := end - time.monotonic()) > 0:
            self._listen(left)

    def _reap(self) -> bool:
        """Collect the children that have exited, and return whether any are left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._job:
                    code = os.waitstatus_to_exitcode(ended[1])
                    self._status = 128 - code if code < 0 else code
        except ChildProcessError:
            return False
        return True

    def _descendants(self) -> list[tuple[int, int, float]]:
        """Return each descendant's id, process group and start time. Without Linux's /proc, only the job is known."""
        children: dict[int, list[tuple[int, int, float]]] = {}
        boot = time.monotonic() - time.clock_gettime(time.CLOCK_BOOTTIME) if sys.platform == "linux" else 0
        for name in filter(str.isdecimal, os.listdir("/proc") if os.path.exists("/proc/self/stat") else ()):
            try:
                with open(f"/proc/{name}/stat", "rb") as stream:
                    fields = stream.read().rpartition(b")")[2].split()
                parent, group, ticks = int(fields[1]), int(fields[2]), int(fields[19])
            except (OSError, ValueError, IndexError):
                continue
            children.setdefault(parent, []).append((int(name), group, boot + ticks / os.sysconf("SC_CLK_TCK")))
        found = children.pop(os.getpid(), [(self._job, 0, 0.0)] if self._status is None else [])
        for process, *_ in found:
            found += children.pop(process, [])
        return found


def _execute(command: list[bytes], environ: dict[bytes, bytes]) -> None:
    """Do what os.execvpe does, without importing `warnings`."""
    failures = []
    for folder in [b""] if b"/" in command[0] else environ.get(b"PATH", os.defpath.encode()).split(b":"):
        try:
            os.execve(os.path.join(folder, command[0]), command, environ)
        except OSError as error:
            failures.append(error)
    raise min(failures, key=lambda error: isinstance(error, FileNotFoundError | NotADirectoryError))


def _kill(process: int, number: int) -> bool:
    try:
        os.kill(process, number)
    except OSError:
        return False
    return True


def _prctl() -> "Callable[[int, int], object]":
    if sys.platform == "linux":
        try:
            import ctypes
        except ImportError:
            pass
        else:
            prctl = ctypes.CDLL(None).prctl
            return lambda option, value: prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
    return lambda *_: None


def _receive_streams(launch: int) -> None:
    """Receive the job's standard streams. The message is one byte, with a bit set for each attached descriptor."""
    channel = socket.socket(fileno=launch)
    bits, attached, _, _ = channel.recvmsg(1, socket.CMSG_SPACE(3 * 4))
    channel.detach()
    given = [descriptor for _, _, data in attached for descriptor in memoryview(data).cast("i")]
    replaced = [own for own in range(3) if bits and bits[0] >> own & 1]
    for descriptor, own in zip(given, replaced, strict=True):
        os.dup2(descriptor, own)
        os.close(descriptor)


def main() -> None:
    launch, control, failure = map(int, sys.argv[1:])
    for descriptor in (control, failure):
        os.set_inheritable(descriptor, False)
    keeper = _Keeper(control)
    _receive_streams(launch)
    with open(launch, "rb") as stream:
        try:
            command, environ, watched, folder = marshal.loads(stream.read())
        except EOFError:
            os._exit(127)
    keeper.start(command, environ, watched, failure)
    status = keeper.watch()
    if keeper.is_orphaned and folder:
        import shutil

        shutil.rmtree(folder, ignore_errors=True)
    os._exit(status)
