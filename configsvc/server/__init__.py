"""The HTTP server. Each route parses a request, calls one store or fetch operation, and renders the result."""
