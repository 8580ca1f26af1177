"""The user's folder: finding it, reading it, and editing it without disturbing what was not asked for."""
