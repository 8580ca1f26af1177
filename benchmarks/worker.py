"""Read the memory and the CPU time of a server's one worker from /proc."""

import os
import re
from pathlib import Path

from tests.support.servers import Server


def peak_megabytes(server: Server) -> float:
    return _megabytes(server, "VmHWM")


def resident_megabytes(server: Server) -> float:
    return _megabytes(server, "VmRSS")


def allocated_megabytes(server: Server) -> float:
    """Return the resident memory without the pages of libraries, which are mapped in as their code is first used."""
    return _megabytes(server, "RssAnon")


def cpu_seconds(server: Server) -> float:
    """Return the user and system time of all the worker's threads."""
    user, system = _read(server, "stat").rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _megabytes(server: Server, field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", _read(server, "status"))[0]) / 1024


def _read(server: Server, name: str) -> str:
    [worker] = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
    return Path(f"/proc/{worker}/{name}").read_text()
