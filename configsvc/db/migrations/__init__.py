"""The Alembic environment. `configsvc.store.schema` runs it."""
