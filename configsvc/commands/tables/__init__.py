"""Import from, and write to, a context table in a user's database."""
