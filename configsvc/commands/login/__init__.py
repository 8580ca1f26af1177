"""Log a person in to a server and out of it, and say who the caller is."""
