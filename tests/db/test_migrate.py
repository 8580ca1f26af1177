"""Migrations make exactly the declared tables, and touch nothing else."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import inspect

from configsvc.db import migrate
from configsvc.db.tables import metadata
from configsvc.model.problems import Refusal
from tests.db.histories import execute, push


def table_names(database):
    with database.transactions.backend.engine.connect() as connection:
        return set(inspect(connection).get_table_names())


def test_the_migrations_make_the_declared_tables(database):
    with database.transactions.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": migrate.VERSION_TABLE})
        assert compare_metadata(context, metadata) == []
        # Alembic does not compare primary keys.
        for name, table in metadata.tables.items():
            key = inspect(connection).get_pk_constraint(name)["constrained_columns"]
            assert key == table.primary_key.columns.keys()
    assert all(name.startswith("ctx_") for name in table_names(database))


def test_every_migration_is_a_known_format():
    config = Config()
    config.set_main_option("script_location", "configsvc.db:migrations")
    scripts = ScriptDirectory.from_config(config).walk_revisions()
    assert tuple(script.revision for script in scripts)[::-1] == migrate.FORMATS


def test_a_store_shares_a_database_with_another_alembic_user(database, history):
    with database.transactions.backend.engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE alembic_version AS SELECT 'theirs' AS version_num")

    assert push(history, {}).number == 1
    with database.transactions.reading() as connection:
        assert connection.exec_driver_sql("SELECT * FROM alembic_version").all() == [("theirs",)]


def test_a_migration_that_fails_leaves_nothing(database, history):
    with database.transactions.backend.engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE ctx_tags (theirs integer)")

    with pytest.raises(Refusal, match="not those of a store"):
        history.head()
    assert table_names(database) == {"ctx_tags"}


def test_opening_a_current_store_does_not_import_alembic(database_url, history):
    push(history, {})
    program = (
        "import sys; from configsvc.db.database import Database; import configsvc.db.backup;"
        "print(Database(sys.argv[1]).history('default').head().number, 'alembic' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program, database_url], text=True) == "1 False\n"


def test_a_newer_store_is_refused_even_by_a_writer_that_has_it_open(open_database, database_url, database, history):
    push(history, {})
    execute(database, f"UPDATE {migrate.VERSION_TABLE} SET version_num = '9999'")

    for use in (open_database(database_url).history("default").head, lambda: push(history, {})):
        with pytest.raises(Refusal, match="format 9999"):
            use()


def test_a_newer_file_is_not_touched(tmp_path, open_database):
    path = tmp_path / "store.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(f"CREATE TABLE {migrate.VERSION_TABLE} AS SELECT '9999' AS version_num")
    before = path.read_bytes()

    with pytest.raises(Refusal, match="format 9999"):
        open_database(f"sqlite:///{path}").history("default").add_source("c1", 1)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]
