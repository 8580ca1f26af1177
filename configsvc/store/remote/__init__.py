"""The client, which uses a store through its server."""
