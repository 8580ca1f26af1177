"""Compare two configurations by what runners would get, and render the result."""
