"""Resolve a context for `export`, `get` and `explain`."""
