"""A package, so that it is not shadowed by the one that a test dependency installs under this name."""
