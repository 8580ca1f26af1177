"""Start jobs for `ctx run`."""
