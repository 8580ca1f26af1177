"""Time a project whose jobs all compute a folder from the job and the customer. Run: python -m benchmarks.pairs"""

import sys
import tempfile
from pathlib import Path

from benchmarks import estate
from benchmarks.measure import Command, medians, meets, tool

CTX = tool("ctx")
LINES = {
    "validate": f"exec {CTX} validate",
    "first push": f"rm -rf .ctx ctx.lock; exec {CTX} push -m Start",
    # The shell's process ID gives each round a new name.
    "add a job": f"cp schemas/jobs/job1.yaml schemas/jobs/added$$.yaml; exec {CTX} push -m Job",
    "add a customer": (
        "for each in environments/*/customers; do cp $each/customer1.yaml $each/added$$.yaml; done; "
        f"exec {CTX} push -m Customer"
    ),
}
GOAL = 3


def main(scratch: Path) -> bool:
    plain = estate.documents(10)
    projects = {
        "without": plain,
        "in each job": estate.with_folder(plain),
        "in a group": estate.with_folder(plain, "type: path", shared=True),
        "with a pattern": estate.with_folder(plain, "type: path, pattern: '/data/[a-z0-9]+/[a-z0-9]+'"),
    }
    folders = {name: estate.write_documents(scratch / name, files) for name, files in projects.items()}
    met = []
    without: dict[str, float] = {}
    for command, line in LINES.items():
        commands = {
            f"{command}, {name}": Command(folder, ["sh", "-c", line], {"CTX_AUTHOR": "etl"})
            for name, folder in folders.items()
        }
        costs = medians(commands, rounds=1)
        without[command] = costs.pop(f"{command}, without").seconds
        for name, cost in costs.items():
            ratio = cost.seconds / without[command]
            if command == "add a customer":
                # With the template, a new customer changes every job, as the first push does.
                met.append(meets(f"{name} / first push, without", cost.seconds / without["first push"], GOAL))
                meets(f"{name} / without", ratio, None)
            else:
                met.append(meets(f"{name} / without", ratio, GOAL))
    return all(met)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(not main(Path(temporary)))
