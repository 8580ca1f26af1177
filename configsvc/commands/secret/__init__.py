"""The work of `ctx secret`, in one module for each of its commands."""
