"""A store that is reached over HTTP."""
