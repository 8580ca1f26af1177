"""Edit the files: `set`, `unset`, `env` and `promote`."""
