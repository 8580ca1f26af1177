"""Time a job's start against `ctx export`, and the masking of its output. Run: python -m benchmarks.run"""

import json
import os
import random
import statistics
import string
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import estate
from benchmarks.files import EXPORT
from benchmarks.measure import Command, medians, meets, output, tool

MEGABYTES = 300
SECRETS = 20


def run(job: str, *command: str) -> list[str]:
    return [tool("ctx"), "run", "--env", "Production", "--job", job, "--", *command]


def start_over_export(folder: Path, rounds: int) -> float:
    """Compare the times to the first byte of output, since the audit is written after a short job has ended."""

    def first_byte(words: list[str]) -> float:
        began = time.perf_counter()
        with subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE) as process:
            assert process.stdout
            os.read(process.stdout.fileno(), 1)
            seconds = time.perf_counter() - began
            process.stdout.read()
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, words)
        return seconds

    starts, exports = zip(*((first_byte(run("job0", "echo")), first_byte(EXPORT)) for _ in range(rounds)), strict=True)
    return float(statistics.median(starts) / statistics.median(exports))


def main(scratch: Path) -> bool:
    usual, chance = estate.write(scratch / "usual"), random.Random(1)
    secrets = {f"KEY_{n}": "".join(chance.choices(string.printable[:94], k=24)) for n in range(SECRETS)}
    declared = {name.lower(): {"secret": True, "default": {"env": name}} for name in secrets}
    (usual / "schemas/keys.yaml").write_text(json.dumps({"variables": declared}))
    (usual / "schemas/jobs/masked.yaml").write_text("uses: [keys]")
    lines = [f"2026-01-01 03:00:00 INFO Loaded row {chance.getrandbits(64):x} of employees\n" for _ in range(15_000)]
    lines[::1000] = [f"password={secrets['KEY_0']}\n"] * 15
    block, log = "".join(lines).encode(), scratch / "log"
    with log.open("wb") as written:
        written.writelines([block] * (MEGABYTES * 10**6 // len(block) + 1))
    if output(Command(usual, run("masked", "head", "-1", str(log)), secrets)) != b"password=********\n":
        sys.exit("The output is not masked.")
    commands = {
        "export": Command(usual, EXPORT),
        "run": Command(usual, run("job0", "true")),
        "export, 20 secrets": Command(
            usual, [*(word.replace("job0", "masked") for word in EXPORT), "--reveal"], secrets
        ),
        "run, 20 secrets": Command(usual, run("masked", "true"), secrets),
    }
    costs = medians(commands, rounds=31)
    costs |= medians({"masking": Command(usual, run("masked", "cat", str(log)), secrets)}, rounds=3)
    seconds = {name: cost.seconds for name, cost in costs.items()}
    output(Command(usual, [tool("ctx"), "push", "--message", "First"]))
    return all(
        [
            meets("run / export", seconds["run"] / seconds["export"], 1.3),
            meets("run / export, 20 secrets", seconds["run, 20 secrets"] / seconds["export, 20 secrets"], 1.3),
            meets("start / export, with a store", start_over_export(usual, rounds=21), 1.3),
            meets("seconds to mask 100 MB", seconds["masking"] * 100 / MEGABYTES, 1),
        ]
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch)))
