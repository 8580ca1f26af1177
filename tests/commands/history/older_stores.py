"""Give a test's SQLite store the format of release 0.2.0."""

import sqlite3
from contextlib import closing

from tests.support.shared import ROOT

RELEASED = ROOT / "tests/stored/format-0004.db"


def downgrade(file):
    """Drop the tables, columns and indexes that the released format lacks."""
    tables = "SELECT name FROM sqlite_master WHERE type = 'table'"
    with (
        closing(sqlite3.connect(f"file:{RELEASED}?immutable=1", uri=True)) as old,
        closing(sqlite3.connect(file)) as new,
    ):
        for (table,) in new.execute(tables).fetchall():
            was, now = ({row[1] for row in each.execute(f"PRAGMA table_info({table})")} for each in (old, new))
            for change in [f"ALTER TABLE {table} DROP {c}" for c in now - was] if was else [f"DROP TABLE {table}"]:
                new.execute(change)
        indexes = "SELECT name FROM sqlite_master WHERE type = 'index' AND sql IS NOT NULL"
        for (index,) in set(new.execute(indexes)) - set(old.execute(indexes)):
            new.execute(f"DROP INDEX {index}")
        new.execute("UPDATE ctx_schema_version SET version_num = '0004'")
        new.commit()
