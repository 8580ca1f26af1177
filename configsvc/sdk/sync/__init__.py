"""Between the files and the store: `status`, `push` and `pull`."""
