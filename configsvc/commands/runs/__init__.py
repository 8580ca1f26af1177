"""Look at recorded runs: what each one got, and how two of them differ."""
