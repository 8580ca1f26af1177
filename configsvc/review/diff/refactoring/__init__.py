"""Show a refactoring as its renames and moves, and as what differs apart from those."""
