"""Run the migrations inside the caller's transaction, which already holds the lock."""

from alembic import context

from configsvc.db.migrate import VERSION_TABLE

context.configure(
    connection=context.config.attributes["connection"], version_table=VERSION_TABLE, transactional_ddl=True
)
context.run_migrations()
