"""Reach users' own databases: check a login, and read or feed a context table."""
