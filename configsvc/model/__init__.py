"""The records, types and problems that every other package shares."""
