"""A store that is reached through its database. Every operation checks the caller's permission."""
