"""The HTTP server. Each route parses a request, calls one use case and renders the result."""
