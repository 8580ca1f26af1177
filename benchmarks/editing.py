"""Time an edit against a full validation, in a project ten times the usual size. Run: python -m benchmarks.editing"""

import sys
import tempfile
from pathlib import Path

from benchmarks import estate
from benchmarks.measure import Command, medians, meets, once, tool

CTX = tool("ctx")
EDIT = 'echo "g7_host: h$(date +%s%N)" > environments/Test/g7.yaml; echo "g7_user: u" >> environments/Test/g7.yaml'
LINES = {
    "set": f"exec {CTX} set g8.g8_setting1=$(date +%s%N) --env Test",
    "promote": f"exec {CTX} promote Test Staging g8",
    "diff": f"{EDIT}; exec {CTX} diff",
    "push": f"exec {CTX} push -m Tune",
}
GOAL = 1


def main(scratch: Path) -> bool:
    large, environ = estate.write(scratch, 10), {"CTX_AUTHOR": "etl"}
    first = once(Command(large, [CTX, "push", "-m", "Start"], environ))
    print(f"{'the first push':<44}{first.seconds * 1000:>9,.0f} ms{first.megabytes:>7,.0f} MB")
    commands = {name: Command(large, ["sh", "-c", line], environ) for name, line in LINES.items()}
    costs = medians(commands | {"validate": Command(large, [CTX, "validate"])}, rounds=3)
    met = [meets(f"{name} / validate", costs[name].seconds / costs["validate"].seconds, GOAL) for name in LINES]
    return all(met)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(not main(Path(temporary)))
