"""Resolve a Snapshot into a Plan, and a Plan into a Context. Nothing here reads a reference: callers do that."""
