"""Run all benchmarks, or those named, one after another: python -m benchmarks [NAME...]"""

import os
import platform
import subprocess
import sys
import time

NAMES = (
    "files",
    "remote",
    "run",
    "editing",
    "pairs",
    "talend",
    "history",
    "runs",
    "pages",
    "server",
    "storm",
    "hung_sessions",
    "backup",
    "limits",
    "soak",
)


def main(names: list[str]) -> bool:
    if unknown := set(names) - set(NAMES):
        sys.exit(f"There is no benchmark {min(unknown)}. They are: {', '.join(NAMES)}.")
    print(f"{os.cpu_count()} {platform.machine()} cores, {platform.system()}, Python {platform.python_version()}")
    failed = []
    for name in names or NAMES:
        print(f"\n== {name}", flush=True)
        start = time.monotonic()
        # Each in a process of its own, so that none measures what another left in memory.
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
            failed.append(name)
        print(f"({time.monotonic() - start:.0f} s)")
    print(f"\nFailed, or missed a goal: {', '.join(failed)}." if failed else "\nEvery goal is met.")
    return not failed


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
