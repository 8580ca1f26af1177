"""A store that is reached through a server."""
