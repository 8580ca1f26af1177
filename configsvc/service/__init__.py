"""The use cases of a store that is reached directly, through its database."""
