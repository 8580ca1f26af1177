"""Use a store directly through its database, as the server does. Every operation checks the caller's permission."""
