"""What a store does for one project: the interface, and its local and remote implementations."""
