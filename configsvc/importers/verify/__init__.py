"""Compare what a source gives each job with what the workspace gives it, without running the import's writer."""
