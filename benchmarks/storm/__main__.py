import sys
from argparse import ArgumentParser
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.storm import overload, starts, watchers
from benchmarks.storm.fetches import KINDS
from benchmarks.storm.site import Site

CASES = {
    "cold": starts.cold,
    "cold-replicas": starts.cold_replicas,
    "after-push": starts.after_push,
    "overload": overload.overload,
    "idle-watchers": watchers.idle,
    "unrelated-changes": watchers.unrelated_changes,
    "broadcast": watchers.broadcast,
    "stage": watchers.stage,
}

parser = ArgumentParser(prog="python -m benchmarks.storm")
parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)}; by default, all")
parser.add_argument("--scale", type=int, default=10, help="of the estate and of the load; the goals are for 10")
parser.add_argument("--fetch", action="append", choices=KINDS, help="limit the first three cases to this kind")
options = parser.parse_args()
if unknown := set(options.cases) - set(CASES):
    parser.error(f"There is no case {min(unknown)}. They are: {', '.join(CASES)}.")

sys.stdout.reconfigure(line_buffering=True)
goals: list[bool] = []
with TemporaryDirectory(prefix="configsvc-storm-") as folder, ExitStack() as stack:
    site = Site(stack, Path(folder), options.scale, [KINDS[name] for name in options.fetch or KINDS])
    for name in options.cases or CASES:
        print(f"\n-- {name}")
        try:
            goals += CASES[name](site)
        except TimeoutError as failure:
            print(f"{failure} MISSED")
            goals.append(False)
sys.exit(not all(goals))
