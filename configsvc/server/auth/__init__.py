"""Identify a caller, by a token or through OpenID Connect."""
