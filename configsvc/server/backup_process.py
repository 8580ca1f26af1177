"""Write a project's backup to a file in a child process.

A thread would compete with fetches for the interpreter's lock, and could not be stopped while the database is silent.
Killing the process ends its transaction and its connection at once.
"""

import asyncio
import logging.config
import pickle
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import IO, NamedTuple

from configsvc.db.backup import Progress, backup
from configsvc.db.database import Database
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.server import logs

_SILENT_DATABASE_SECONDS = 600
"""This is long, since counting the rows of a large audit log is one statement."""
_REPORT_SECONDS = 0.2


class Task(NamedTuple):
    database_url: str
    timeout: float
    project: str
    file: Path
    """Its folder must be for this backup alone."""


async def write_backup(task: Task, progress: Progress) -> int:
    """Write the backup, and return the project's head. When this returns or is cancelled, the process has ended."""
    # -P keeps the working directory, which may be a workspace, out of the import path.
    command = [sys.executable, "-P", "-m", __name__]
    try:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    except OSError as failure:
        hint = "Check the server's free memory, and its limits on processes and open files."
        raise _failed(f"the server could not start a process to write it ({failure.strerror})", hint) from None
    assert process.stdin
    assert process.stdout
    try:
        with process.stdin:
            pickle.dump(task, process.stdin)  # The URL may hold a password, so it is not an argument.
        timeout: float | None = _SILENT_DATABASE_SECONDS
        while True:
            match await asyncio.wait_for(asyncio.to_thread(pickle.load, process.stdout), timeout):
                case int(head):
                    return head
                case Refusal() as refusal:
                    raise refusal
                case (copied, total):
                    progress(copied, total)
                    if copied == total:  # Checking the copy does not involve the database.
                        timeout = None
    except TimeoutError:
        raise _failed(f"the database sent nothing for {_SILENT_DATABASE_SECONDS} s") from None
    except (EOFError, BrokenPipeError):
        raise _failed("the server's process that was writing it ended") from None
    finally:
        process.kill()
        await asyncio.to_thread(_reap, process, process.stdout)


def _reap(process: "subprocess.Popen[bytes]", reports: IO[bytes]) -> None:
    process.wait()
    reports.close()


def _failed(cause: str, hint: str = "Try again, and look at the logs of the server and the database.") -> Refusal:
    return Refusal(Problem("backup-failed", f"The backup failed: {cause}.", hint, status=Status.UNREACHABLE))


def _report(message: int | Refusal | tuple[int, int]) -> None:
    with open(sys.stdout.fileno(), "wb", closefd=False) as reports:
        pickle.dump(message, reports)


def _write(task: Task) -> int | Refusal:
    due = 0.0

    def progress(copied: int, total: int) -> None:
        nonlocal due
        if copied == total or time.monotonic() > due:
            _report((copied, total))
            due = time.monotonic() + _REPORT_SECONDS

    try:
        with closing(Database(task.database_url, task.timeout)) as database:
            return backup(database, task.file, progress, task.project)[task.project]
    except Refusal as refusal:
        # The store is only read, so the full disk is the copy's.
        is_full = refusal.problems[0].code == "store-full"
        return (
            _failed("the server's temporary folder is full", "Free some space, or set its TMPDIR.")
            if is_full
            else refusal
        )


def _main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C reaches the worker too, which ends this process.
    logging.config.dictConfig({"version": 1, **logs.CONFIGURATION})
    task: Task = pickle.load(sys.stdin.buffer)
    try:
        _report(_write(task))
    except BrokenPipeError:  # The worker has died, and cannot clean up.
        shutil.rmtree(task.file.parent, ignore_errors=True)
    except Exception as failure:  # Python's own traceback would quote the exception's message.
        logs.log("fault", logging.ERROR, failure, route="backup")


if __name__ == "__main__":
    _main()
