"""Import existing configuration into a workspace. An import fills a Draft, which its caller validates and saves."""
