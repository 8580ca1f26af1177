"""Compare environments, revisions and context files for `ctx diff`."""
