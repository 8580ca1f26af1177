"""Time an export from a server, against Dynaconf with the same values. Run: python -m benchmarks.remote"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from benchmarks import estate
from benchmarks.files import EXPORT, dynaconf
from benchmarks.measure import Command, medians, meets, output, tool


@contextmanager
def serving(folder: Path, environ: Mapping[str, str]) -> Iterator[str]:
    """Start a server on a free loopback port, and yield its URL."""
    log = folder / "server.log"
    with log.open("w") as written:
        command = [tool("ctx"), "serve", "--port=0"]
        process = subprocess.Popen(command, cwd=folder, env=os.environ | dict(environ), stdout=written, stderr=written)
    try:
        while not (found := re.search(r'"url": "([^"]+)"', log.read_text())):
            if process.poll() is not None:
                sys.exit(log.read_text())
            time.sleep(0.1)
        yield found[1]
    finally:
        process.terminate()
        process.wait()


def main(scratch: Path) -> bool:
    usual, runner = estate.write(scratch / "usual"), scratch / "runner"
    runner.mkdir()
    store = {"CTX_URL": "", "CTX_DATABASE_URL": f"sqlite:///{scratch}/store.db", "CTX_AUTHOR": "benchmark"}
    output(Command(usual, [tool("ctx"), "push", "-m", "Start"], store))
    create = [tool("ctx"), "token", "create", "runner", "--role=runner", "--env=Production"]
    token = output(Command(usual, create, store)).decode().strip()
    with serving(scratch, store) as url:
        environ = {"CTX_URL": url, "CTX_TOKEN": token, "CTX_CACHE_DIR": str(scratch / "cache")}
        kept = {"CTX_CACHE_DIR": str(scratch / "kept")}
        commands = {
            "export": Command(runner, EXPORT, environ),
            "export --max-stale": Command(runner, [*EXPORT, "--max-stale=24h"], environ | kept),
        }
        commands["dynaconf list"] = dynaconf(scratch / "dynaconf", json.loads(output(commands["export"])))
        costs = medians(commands, rounds=31)
    return meets("remote export / dynaconf list", costs["export"].seconds / costs["dynaconf list"].seconds, 0.75)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(not main(Path(temporary)))
