"""Test each documented limit through `ctx`, with memory and CPU capped. Run: python -m benchmarks.limits [WORD…]

With words, only the cases whose names contain one of them run. The `largest` cases take minutes, and run only if named.
"""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from benchmarks.limit_cases import LIMITS, SHAPES, SLOW, Case, group
from benchmarks.measure import Cost, meets, tool

CAP_BYTES = 2 * 1024**3
CAP_SECONDS = 60
_NOISE = Cost(0.1, 10)
"""A cost that exceeds start-up by less than this is too small to show growth."""


def _write(folder: Path, case: Case, size: int) -> None:
    for path, content in (group("a: {default: 1}") | case.files(size)).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())


def _cap() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CAP_SECONDS, CAP_SECONDS))


def attempt(case: Case, size: int, refusal: str | None) -> tuple[Cost, bool]:
    """Run a case. Return its CPU time and peak memory, and whether it succeeded or gave the expected refusal."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        # In a separate process, since a child's peak memory starts at its parent's.
        writer = multiprocessing.get_context("fork").Process(target=_write, args=(Path(folder), case, size))
        writer.start()
        writer.join()
        words = [tool("ctx"), *case.command.split()]
        process = subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL, stderr=log, preexec_fn=_cap)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        said = log.read(100_000).decode(errors="replace")
    as_stated = process.returncode == 0 if refusal is None else process.returncode in (1, 125) and refusal in said
    if writer.exitcode or not as_stated:
        print(f"{case.name}, at {size:,}: exit status {process.returncode}: {said[:300]}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024), as_stated and not writer.exitcode


def main(*words: str) -> bool:
    outcomes, growths, refusals, peaks = [], [Cost(0, 0)], [0.0], [0.0]
    print(f"{'':<40}{'size':>12}{'there':>18}{'x a quarter':>16}{'past it':>18}")
    named = [case for case in LIMITS + SHAPES + SLOW if any(word in case.name for word in words)]
    for case in named if words else LIMITS + SHAPES:
        line = f"{case.name:<40}{case.size:>12,}"
        (quarter, small), (whole, large) = (attempt(case, n, case.refusal) for n in (case.size // 4, case.size))
        growth = Cost(
            *(max(w - s, n) / max(q - s, n) for w, q, s, n in zip(whole, quarter, _start(), _NOISE, strict=True))
        )
        outcomes += [small, large]
        growths.append(growth)
        peaks.append(whole.megabytes)
        line += f"{_shown(whole)}{growth.seconds:>9.1f}{growth.megabytes:>7.1f}"
        if case.limit:
            past, is_named = attempt(case, case.size + case.step, case.limit)
            outcomes.append(is_named)
            refusals.append(past.seconds)
            peaks.append(past.megabytes)
            line = f"{line:<86}{_shown(past)}"
        print(line, flush=True)
    return all(
        [
            meets("runs that ended otherwise than stated", outcomes.count(False), 0),
            meets("time for 4x the input (quadratic is 16), worst", max(growth.seconds for growth in growths), 8),
            meets("memory for 4x the input, worst", max(growth.megabytes for growth in growths), 8),
            meets("slowest refusal past a limit, s", max(refusals), 5),
            meets("most memory, MB", max(peaks), 1000),
        ]
    )


@cache
def _start() -> Cost:
    return attempt(Case("start", 1, lambda _: {}), 1, None)[0]


def _shown(cost: Cost) -> str:
    return f"{cost.seconds:>8.2f} s{cost.megabytes:>5.0f} MB"


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
