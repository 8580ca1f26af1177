"""Time commands against each other, and report ratios against their goals."""

import compileall
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import configsvc


class Command(NamedTuple):
    folder: Path
    words: list[str]
    environ: Mapping[str, str] = {}


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def tool(name: str) -> str:
    return str(Path(sys.executable).with_name(name))


def output(command: Command) -> bytes:
    environ = os.environ | dict(command.environ)
    return subprocess.run(command.words, cwd=command.folder, env=environ, check=True, capture_output=True).stdout


def once(command: Command) -> Cost:
    quiet, environ = subprocess.DEVNULL, os.environ | dict(command.environ)
    start = time.perf_counter()
    process = subprocess.Popen(command.words, cwd=command.folder, env=environ, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command.words)
    return Cost(seconds, usage.ru_maxrss / (1024 * 1024 if sys.platform == "darwin" else 1024))


def medians(commands: Mapping[str, Command], rounds: int) -> dict[str, Cost]:
    """Return median times and peak memory. Commands alternate to share any load. The first round is a warm-up."""
    compileall.compile_dir(Path(configsvc.__file__).parent, quiet=1)  # As pip does for the peer.
    runs = [{name: once(command) for name, command in commands.items()} for _ in range(rounds + 1)][1:]
    costs = {
        name: Cost(statistics.median(run[name].seconds for run in runs), max(run[name].megabytes for run in runs))
        for name in commands
    }
    for name, cost in costs.items():
        print(f"{name:<44}{cost.seconds * 1000:>9,.0f} ms{cost.megabytes:>7,.0f} MB")
    return costs


def meets(what: str, figure: float, goal: float | None) -> bool:
    """Print a figure, and return whether it is within its goal. A case that only shows a limit has none."""
    if goal is None:
        print(f"{what:<60}{figure:>9,.2f}  no goal")
        return True
    print(f"{what:<60}{figure:>9,.2f}  goal: at most {goal:g}  {'met' if figure <= goal else 'MISSED'}")
    return figure <= goal
