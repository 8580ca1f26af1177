"""The routes that manage a project."""
