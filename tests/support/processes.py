"""Servers as child processes on loopback: found, started, waited for, and stopped however the tests end."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

TOOLS = Path(__file__).resolve().parents[2] / ".tools" / "bin"


def program(name, *folders):
    """The program on PATH, in the checkout's tools or in the folders given. Skips the test without it."""
    found = shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), str(TOOLS), *map(str, folders)]))
    if not found:
        pytest.skip(f"{name} is not installed; .ci/install or .ci/install-integrations installs it")
    return found


def program_in(venv, name):
    """A program of one of the virtual environments in the checkout's tools. Skips the test without it."""
    found = TOOLS.parent / venv / "bin" / name
    if not found.exists():
        pytest.skip(f"{venv} is not installed; .ci/install-integrations installs it")
    return str(found)


def free_port():
    """A free port whose successor is free too, since Vault takes both."""
    while True:
        with socket.socket() as first, socket.socket() as second, suppress(OSError, OverflowError):
            first.bind(("127.0.0.1", 0))
            port = first.getsockname()[1]
            second.bind(("127.0.0.1", port + 1))
            return port


def wait_until(condition, what, seconds=60, interval=0.05):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            pytest.fail(f"Gave up waiting until {what}")
        time.sleep(interval)


@contextmanager
def tethered(command, stop_signal, **options):
    """A process that leads a group of its own, which gets the signal when the block or this process ends.

    A shell in that group waits for the end of a pipe that only this process holds. Linux's PDEATHSIG would instead
    fire as soon as the starting thread ends.
    """
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0, **options)
    script = f"read _; kill -s {stop_signal.name.removeprefix('SIG')} 0"
    with subprocess.Popen(["/bin/sh", "-c", script], stdin=subprocess.PIPE, process_group=process.pid):
        yield process


@contextmanager
def serving(command_for, is_ready, log, stop_signal, **options):
    """Runs `command_for(port)` and gives the port. Another process may take a free port first, so it tries thrice."""
    for _ in range(3):
        port = free_port()
        with (
            log.open("w") as output,
            tethered(command_for(port), stop_signal, stdout=output, stderr=output, **options) as process,
        ):
            try:
                wait_until(lambda: process.poll() is not None or is_ready(port), f"{log.stem} is ready")  # noqa: B023
                if process.poll() is None:
                    yield port
                    return
            finally:
                process.send_signal(stop_signal)
                process.wait()
    pytest.fail(f"{log.stem} did not start:\n{log.read_text()}")
