"""The use cases: each takes plain arguments, returns data and never prints."""
