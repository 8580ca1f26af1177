"""Back up a million audit rows, and a tenth of that, and compare the peak memory. Run: python -m benchmarks.backup

It starts the servers, and a PostgreSQL server of its own, as the tests do. Linux only.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import text

from benchmarks.measure import meets, tool
from configsvc.db.database import Database
from tests.support.postgres import running_postgres
from tests.support.servers import Hosted, running_server

FEW, MANY = 100_000, 1_000_000
FILES = {"schemas/g.yaml": "variables: {host: {}}", "environments/Production/g.yaml": "host: db"}

_FETCHES = """
    WITH RECURSIVE run(n) AS (SELECT CAST(:first AS BIGINT) UNION ALL SELECT n + 1 FROM run WHERE n < :last)
    INSERT INTO ctx_audit (project, time, identity, actor, action, folded_environment, environment, job, customer,
                           revision, detail, times)
    SELECT :project, 1700000000000000 + n * 30000000, '0123456789abcdef01234567' || (10000000 + n), 'nightly', 'fetch',
           'production', 'Production', 'load_job_' || (n % 4000), 'customer_' || (n % 300), 1, :detail, 1
    FROM run
"""
_DETAIL = '{"format": "plan", "vault": ["secret/production/warehouse", "secret/production/billing"]}'

Peaks = dict[str, float]
"""The peak memory of each process, in megabytes."""


def add_fetches(database_url: str, project: str, first: int, last: int) -> None:
    with closing(Database(database_url)) as database, database.transactions.writing() as connection:
        connection.execute(text(_FETCHES), {"first": first, "last": last, "project": project, "detail": _DETAIL})


def children(process: int) -> list[int]:
    return [
        int(child) for file in Path(f"/proc/{process}/task").glob("*/children") for child in file.read_text().split()
    ]


def note_peak(peaks: Peaks, name: str, process: int) -> None:
    """Read a process's peak, unless it has just ended. The figure from `wait4` would include this process's own."""
    with suppress(OSError, IndexError):
        peaks[name] = int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[0]) / 1024


def run(name: str, words: list[str], environ: dict[str, str], meanwhile: Callable[[], None] = lambda: None) -> Peaks:
    peaks, start = Peaks(), time.monotonic()
    command, environ = [tool("ctx"), *words, "--format=json"], os.environ | environ
    with subprocess.Popen(command, env=environ, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            note_peak(peaks, name, process.pid)
            meanwhile()
            time.sleep(0.05)
    if process.returncode:
        sys.exit(f"{name} failed.")
    print(f"  {name:<44}{time.monotonic() - start:>7.1f} s{peaks[name]:>7.0f} MB", flush=True)
    return peaks


def through_server(project: Hosted, file: Path) -> Peaks:
    """Back up while a runner keeps fetching."""
    [worker], peaks, waits = children(project.server.pid), Peaks(), list[float]()

    def fetch_and_watch() -> None:
        start = time.monotonic()
        project.request("GET", "environments/Production/context").raise_for_status()
        waits.append(time.monotonic() - start)
        with suppress(OSError):
            for child in children(worker):
                note_peak(peaks, "the worker's backup process", child)

    client = run("ctx backup through the server", ["backup", str(file)], project.environ, fetch_and_watch)
    note_peak(peaks, "the worker", worker)
    for name, megabytes in peaks.items():
        print(f"  {name:<53}{megabytes:>7.0f} MB")
    print(f"  The file has {file.stat().st_size / 2**20:.0f} MB.", end=" ")
    print(f"The slowest of {len(waits)} fetches took {max(waits) * 1000:.0f} ms.")
    return client | peaks


def measure(scratch: Path, kind: str, database_url: str) -> bool:
    peaks, file = dict[int, Peaks](), scratch / "backup"
    with running_server(database_url) as server:
        project = server.project().publish(FILES)
        for before, rows in ((0, FEW), (FEW, MANY)):
            print(f"{kind}, {rows:,} audit rows")
            add_fetches(database_url, project.name, before + 1, rows)
            peaks[rows] = through_server(project, file)
            if kind == "SQLite":  # A direct backup from PostgreSQL is what the worker's backup process makes.
                empty = {"CTX_DATABASE_URL": f"sqlite:///{scratch}/restored-{rows}.db"}
                peaks[rows] |= run("ctx restore", ["restore", str(file)], empty)
                peaks[rows] |= run("ctx backup, direct", ["backup", str(file)], empty)
    results = [
        meets(f"{name}, memory at 10 times the rows", peaks[MANY][name] / few, 1.2) for name, few in peaks[FEW].items()
    ]
    return all(results)


def main(scratch: Path) -> bool:
    on_sqlite = measure(scratch, "SQLite", f"sqlite:///{scratch}/store.db")
    with running_postgres() as postgres:
        return measure(scratch, "PostgreSQL", postgres.create_database()) and on_sqlite


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(not main(Path(temporary)))
