"""Start and control a job's process on Windows.

The process runs in a job object, so the system ends all its descendants when ctx closes the object or dies.
"""

import ctypes
import shutil
import signal
import subprocess
import sys
import time
from ctypes import wintypes

from configsvc.runner.delivery import Launch
from configsvc.runner.process.start_checks import Streams

assert sys.platform == "win32"

_LINGER_SECONDS = 1.0
"""How long processes that the job leaves behind get to finish by themselves."""
_CREATE_SUSPENDED = 0x4
_KILL_ON_JOB_CLOSE = 0x2000
_ACCOUNTING, _EXTENDED_LIMITS = 1, 9

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = wintypes.HANDLE


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION. CEL's library is built for 64 bits only, and so is this."""

    _fields_ = (("times", ctypes.c_int64 * 2), ("flags", wintypes.DWORD), ("others", ctypes.c_uint64 * 15))


class _Accounting(ctypes.Structure):
    """JOBOBJECT_BASIC_ACCOUNTING_INFORMATION."""

    _fields_ = (("times", ctypes.c_int64 * 4), ("totals", wintypes.DWORD * 2), ("active", wintypes.DWORD))


class Process:
    def __init__(self, watched: list[int]) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._group = wintypes.HANDLE(_checked(_kernel.CreateJobObjectW(None, None)))
        limits = _Limits(flags=_KILL_ON_JOB_CLOSE)
        size = ctypes.sizeof(limits)
        _checked(_kernel.SetInformationJobObject(self._group, _EXTENDED_LIMITS, ctypes.byref(limits), size))

    def start(self, launch: Launch, streams: Streams) -> None:
        # Windows itself would search ctx's PATH instead of the job's, and would not find a .bat or .cmd file.
        name, *arguments = launch.command
        command = [shutil.which(name, path=launch.environ.get("PATH")) or name, *arguments]
        stdin, stdout, stderr = streams
        # Suspended, so that it starts no other process before it is in the job object.
        self._process = subprocess.Popen(
            command, env=launch.environ, stdin=stdin, stdout=stdout, stderr=stderr, creationflags=_CREATE_SUSPENDED
        )
        handle = wintypes.HANDLE(self._process._handle)  # type: ignore[attr-defined]
        try:
            _checked(_kernel.AssignProcessToJobObject(self._group, handle))
        except OSError:
            self._process.kill()
            raise
        ctypes.WinDLL("ntdll").NtResumeProcess(handle)

    def send_signal(self, number: int) -> None:
        """End the job on SIGTERM. The console sends Ctrl-C and Ctrl-Break to the job directly."""
        if number == signal.SIGTERM:
            self.end()

    def end(self) -> None:
        _kernel.TerminateJobObject(self._group, 128 + signal.SIGTERM)

    def wait(self) -> int:
        assert self._process
        status = self._process.wait()
        self._wait_for_all()
        return status

    def close(self) -> None:
        self.end()
        self._wait_for_all()  # A file that a process has open cannot be removed.
        _kernel.CloseHandle(self._group)

    def _wait_for_all(self) -> None:
        found, end = _Accounting(), time.monotonic() + _LINGER_SECONDS
        while time.monotonic() < end:
            _kernel.QueryInformationJobObject(self._group, _ACCOUNTING, ctypes.byref(found), ctypes.sizeof(found), None)
            if not found.active:
                return
            time.sleep(0.02)


def _checked(result: int) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result
