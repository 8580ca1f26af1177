"""Read a workspace's YAML documents into a Snapshot, and edit them in place."""
