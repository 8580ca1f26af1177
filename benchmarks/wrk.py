"""Load a server with wrk, over connections that stay open."""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from tests.support.processes import program

SECONDS, CONNECTIONS = 3, 32

_SCRIPT = """
local prepared, turn = {}, 0
function init()
  for _, path in ipairs({%s}) do prepared[#prepared + 1] = wrk.format(%s, path, {Authorization = %s}, %s) end
end
function request() turn = turn %% #prepared + 1; return prepared[turn] end
function done(summary, latency)
  local e = summary.errors
  local failed = e.connect + e.read + e.write + e.status + e.timeout
  print("result", summary.requests, summary.duration, latency:percentile(99), failed)
end
"""


class Load(NamedTuple):
    rate: float
    p99: float
    """In milliseconds."""
    requests: int


def wrk(url: str, paths: Sequence[str], token: str = "", body: str | None = None, seconds: int = SECONDS) -> Load:
    quoted = (
        ",".join(map(json.dumps, paths)),
        '"POST"' if body else '"GET"',
        json.dumps(f"Bearer {token}") if token else "nil",
    )
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(_SCRIPT % (*quoted, json.dumps(body) if body else "nil"))
        script.flush()
        words = [program("wrk"), "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=20s", "-s", script.name, url]
        printed = subprocess.check_output(words, text=True)
    count, microseconds, p99, failed = map(float, printed.rpartition("result")[2].split())
    if failed:
        sys.exit(f"{failed:.0f} requests failed:\n{printed}")
    return Load(count / microseconds * 1e6, p99 / 1000, int(count))


def show(what: str, *loads: Load) -> Load:
    load = Load(statistics.median(x.rate for x in loads), statistics.median(x.p99 for x in loads), 0)
    print(f"{what:<52}{load.rate:>9,.0f} /s   p99{load.p99:>8.1f} ms", flush=True)
    return load
