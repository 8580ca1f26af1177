"""Find what could be simpler in a workspace, and make the changes that alter no context, for `ctx tidy`."""
