"""Compare a thousand recorded runs with a million. Run: python -m benchmarks.runs [RUNS]

It starts a PostgreSQL server of its own, as the tests do.
"""

import sys
import tempfile
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from benchmarks import estate
from benchmarks.history import size
from benchmarks.measure import Command, medians, meets, output, tool
from configsvc.db.database import Database
from configsvc.model.runs import Input, RunDetails, RunReport
from configsvc.store import wire
from configsvc.store.local.project import Project
from tests.support.postgres import running_postgres
from tests.support.runs import load_runs

CTX = tool("ctx")
FEW = 1000
FAILED = "f" * 16
COMMANDS = {
    "list": ["list"],
    "list --failed --since": ["list", "--failed", "--since=30d"],
    "list --job --customer": ["list", "--env=Production", "--job=job1", "--customer=customer1"],
    "list of a rare job": ["list", "--job=job0"],
    "diff": ["diff", FAILED],
}


def fill(url: str, runs: int) -> float:
    """Add runs, and return the bytes that each takes. job0 has only the oldest, and the newest, which failed."""
    with closing(Database(url)) as database:
        now, before = database.transactions.now(), size(database)
        details = RunDetails(now, [Input("reference", f"vault:etl/{n}#password", None, "secret", 3) for n in range(3)])
        success = RunReport("Production", "job0", None, None, (), 1, "e" * 16, status=0, details=details)
        failure = success._replace(run=FAILED, revision=2, status=1)
        Project(database, "default", clock=lambda: now - timedelta(days=81)).runs.record([success], "cron")
        load_runs(database, runs - 2, now, wire.to_text(details))
        Project(database, "default").runs.record([failure], "cron")
        return (size(database) - before) / runs


def measure(scratch: Path, backup: Path, urls: dict[int, str]) -> bool:
    many = max(urls)
    print(f"\n{urls[many].partition(':')[0]}")
    for runs, url in urls.items():
        output(Command(scratch, [CTX, "restore", str(backup)], {"CTX_DATABASE_URL": url}))
        meets(f"KB a run, at {runs:,}", fill(url, runs) / 1000, None)
    timed = {
        f"{name}, {runs:,}": Command(scratch, [CTX, "runs", *words], {"CTX_DATABASE_URL": url})
        for name, words in COMMANDS.items()
        for runs, url in urls.items()
    }
    costs = medians(timed, rounds=3)
    ratios = {name: costs[f"{name}, {many:,}"].seconds / costs[f"{name}, {FEW:,}"].seconds for name in COMMANDS}
    results = [meets(f"{name} at {many:,} runs / at {FEW:,}", ratio, 1.5) for name, ratio in ratios.items()]
    return all(results)


def main(scratch: Path, many: int) -> bool:
    first, backup = estate.write(scratch / "first"), scratch / "backup"
    output(Command(first, [CTX, "push", "-m", "Start"]))
    overrides = first / "environments/Production/jobs/job0.yaml"
    overrides.write_text(overrides.read_text().replace(": 20", ": 30"))
    for words in (["push", "-m", "Raise the pool"], ["backup", str(backup)]):
        output(Command(first, [CTX, *words]))
    on_sqlite = measure(scratch, backup, {runs: f"sqlite:///{scratch}/{runs}.db" for runs in (FEW, many)})
    with running_postgres() as postgres:
        return measure(scratch, backup, {runs: postgres.create_database() for runs in (FEW, many)}) and on_sqlite


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(not main(Path(temporary), int(sys.argv[1]) if sys.argv[1:] else 1_000_000))
