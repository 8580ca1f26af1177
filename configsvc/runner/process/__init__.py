"""A job's process, from its start to its status."""
