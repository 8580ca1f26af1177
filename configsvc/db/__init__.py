"""The store's tables, migrations and queries, for SQLite and PostgreSQL."""
