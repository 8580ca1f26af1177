"""Repeat a recorded run and its children, for `ctx run --like`."""
