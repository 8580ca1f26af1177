"""Work out what a recorded run got, and how two runs differ. Nothing here reads a store or a secret."""
