"""Tables, migrations and queries: the same history in SQLite and in PostgreSQL. Nothing here validates a document."""
