"""Code that all routes share: middleware, replies, dependencies and the OpenAPI description."""
