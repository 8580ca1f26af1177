"""How history weighs: 10 revisions against 10,000, at ten times the usual estate. Run: python -m benchmarks.history

Give it the URL of an empty PostgreSQL database, or several URLs, to measure those too.
"""

import shutil
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import text

from benchmarks import estate
from benchmarks.measure import Command, medians, meets, output, tool
from configsvc.model.revisions import Authorship, Touched
from configsvc.store.database import Database

CTX = tool("ctx")
HOT = "environments/Production/g0.yaml"


def grow(database: Database, files: dict[str, str], revisions: int) -> None:
    """One-variable revisions, written as a push writes them but without its validation. Half change one document."""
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


def timings(folder: Path, url: str, middle: int) -> dict[str, float]:
    environ = {"CTX_DATABASE_URL": url}
    output(Command(folder, [CTX, "pull", "--overwrite"], environ))
    edit = f"sed -i '/^g0_setting8:/d' {HOT}; echo \"g0_setting8: $(date +%s%N)\" >> {HOT}; exec {CTX}"
    commands = {
        "push": ["sh", "-c", f"{edit} push -m Tune"],
        "diff": ["sh", "-c", f"{edit} diff"],
        "log": [CTX, "log", "--env", "Production", "--group", "g0"],
        "export --at": [CTX, "export", "--env=Production", "--job=job0", "--format=json", f"--at={middle}"],
    }
    costs = medians({name: Command(folder, words, environ) for name, words in commands.items()}, rounds=3)
    return {name: cost.seconds for name, cost in costs.items()}


def measure(folder: Path, url: str) -> bool:
    files = estate.documents(10)
    output(Command(estate.write(folder, 10), [CTX, "push", "-m", "Start"], {"CTX_DATABASE_URL": url}))
    with closing(Database(url)) as database:
        grow(database, files, 10)
        print(f"\n{url.partition(':')[0]}, 10 revisions")
        short = timings(folder, url, 5)
        grow(database, files, 9_000)
        before = size(database)
        grow(database, files, 10_000)
        added = (size(database) - before) / 1000
        print(f"{url.partition(':')[0]}, 10,000 revisions")
        long = timings(folder, url, 5_000)
    shutil.rmtree(folder)
    results = [meets(f"{name} at 10,000 revisions / at 10", long[name] / short[name], 1.5) for name in short]
    return meets("KB added by a one-variable push", added / 1000, 10) and all(results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        urls = [f"sqlite:///{scratch}/store.db", *sys.argv[1:]]
        results = [measure(Path(scratch, "workspace"), url) for url in urls]
    sys.exit(not all(results))
