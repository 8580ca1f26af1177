"""The Alembic environment. `configsvc.db.migrate` runs it."""
