"""Compare 10 revisions with 10,000, in a project ten times the usual size. Run: python -m benchmarks.history

It starts a PostgreSQL server of its own, as the tests do.
"""

import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import text

from benchmarks import estate
from benchmarks.measure import Command, medians, meets, output, tool
from configsvc.db.database import Database
from configsvc.model.revisions import Authorship, Touched
from tests.support.postgres import running_postgres

CTX = tool("ctx")
HOT = "environments/Production/g0.yaml"


def grow(database: Database, files: dict[str, str], revisions: int) -> None:
    """Add one-variable revisions as a push does, but without validation. Half of them change the same document."""
    history = database.history("default")
    for parent in range(head.number if (head := history.head()) else 0, revisions):
        group = "g0" if parent % 2 else f"g{parent // 2 % (estate.GROUPS * 10)}"
        path, name = f"environments/Production/{group}.yaml", f"{group}_setting9"
        content = f"{files[path]}{name}: revision {parent + 1}\n".encode()
        touched = [Touched("Production", group, (name,))]
        history.commit(parent, {path: content}, Authorship("etl", "Tune"), touched, datetime.now(UTC), f"{parent:040x}")


def size(database: Database) -> int:
    with database.transactions.reading() as connection:
        if connection.dialect.name == "sqlite":
            return int(
                connection.scalar(text("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"))
            )
        return int(connection.scalar(text("SELECT pg_database_size(current_database())")))


def commands(folder: Path, url: str, middle: int) -> dict[str, Command]:
    environ = {"CTX_DATABASE_URL": url}
    output(Command(folder, [CTX, "pull", "--overwrite"], environ))
    edit = f"sed -i '/^g0_setting8:/d' {HOT}; echo \"g0_setting8: $(date +%s%N)\" >> {HOT}; exec {CTX}"
    lines = {
        "push": ["sh", "-c", f"{edit} push -m Tune"],
        "diff": ["sh", "-c", f"{edit} diff"],
        "log": [CTX, "log", "--env", "Production", "--group", "g0"],
        "export --at": [CTX, "export", "--env=Production", "--job=job0", "--format=json", f"--at={middle}"],
    }
    return {name: Command(folder, words, environ) for name, words in lines.items()}


def measure(scratch: Path, backup: Path, short_url: str, long_url: str) -> bool:
    print(f"\n{short_url.partition(':')[0]}")
    files = estate.documents(10)
    for url in (short_url, long_url):
        output(Command(scratch, [CTX, "restore", str(backup)], {"CTX_DATABASE_URL": url}))
    with closing(Database(short_url)) as short, closing(Database(long_url)) as long:
        grow(short, files, 10)
        grow(long, files, 9_000)
        before = size(long)
        grow(long, files, 10_000)
        added = (size(long) - before) / 1000
    timed = {}
    for url, revisions in ((short_url, 10), (long_url, 10_000)):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        timed |= {f"{name}, {revisions:,}": found for name, found in commands(folder, url, revisions // 2).items()}
    seconds = {name: cost.seconds for name, cost in medians(timed, rounds=3).items()}
    names = [name.removesuffix(", 10") for name in seconds if name.endswith(", 10")]
    results = [
        meets(f"{n} at 10,000 revisions / at 10", seconds[f"{n}, 10,000"] / seconds[f"{n}, 10"], 1.5) for n in names
    ]
    return meets("KB added by a one-variable push", added / 1000, 10) and all(results)


def main(scratch: Path) -> bool:
    first, backup = estate.write(scratch / "first", 10), scratch / "backup"
    for words in (["push", "-m", "Start"], ["backup", str(backup)]):
        output(Command(first, [CTX, *words]))
    on_sqlite = measure(scratch, backup, f"sqlite:///{scratch}/short.db", f"sqlite:///{scratch}/long.db")
    with running_postgres() as postgres:
        return measure(scratch, backup, postgres.create_database(), postgres.create_database()) and on_sqlite


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(not main(Path(temporary)))
