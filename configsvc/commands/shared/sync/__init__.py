"""Compare the files with the store's history, for `status`, `push` and `pull`."""
