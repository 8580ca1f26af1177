"""Move changes between the files and the store: `status`, `push`, `pull` and `rollback`."""
