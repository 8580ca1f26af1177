"""What all routes share: middleware, replies and the OpenAPI description."""
