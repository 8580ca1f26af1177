"""Merge two edited copies of the same documents."""
