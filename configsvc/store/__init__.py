"""The operations on a project in a store: their interface, a local and a remote implementation, and their JSON."""
