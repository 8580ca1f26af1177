"""Connect to users' own databases, to check a login and to read or sync a context table."""
