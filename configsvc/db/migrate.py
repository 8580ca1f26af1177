"""Check a store's schema version, and upgrade it to the current one. Only an upgrade imports Alembic."""

import threading

from sqlalchemy import Connection, column, inspect, select, table

from configsvc.model.problems import Problem, Refusal

VERSION_TABLE = "ctx_schema_version"
FORMATS = ("0001", "0002", "0003", "0004", "0005")
"""Every migration, oldest first."""

_STORED_FORMAT = select(table(VERSION_TABLE, column("version_num")))
# Alembic keeps the running migration in module globals.
_ALEMBIC = threading.Lock()


def is_current(connection: Connection) -> bool:
    """Return whether the store has the current format, without writing. Refuse an unknown format."""
    return inspect(connection).has_table(VERSION_TABLE) and known_format(connection) == FORMATS[-1]


def known_format(connection: Connection) -> str | None:
    found: str | None = connection.scalar(_STORED_FORMAT)
    if found is not None and found not in FORMATS:
        message = f"The store has format {found}, and this configsvc knows formats up to {FORMATS[-1]}."
        raise Refusal(Problem("store-too-new", message, "Upgrade configsvc. The store was not changed."))
    return found


def upgrade(connection: Connection) -> None:
    """Run the pending migrations in the connection's transaction, so that the upgrade is atomic."""
    with _ALEMBIC:
        from alembic import command
        from alembic.config import Config

        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "configsvc.db:migrations")
        command.upgrade(config, "head")
