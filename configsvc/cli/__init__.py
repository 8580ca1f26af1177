"""The `ctx` command line: one module for each command, named after it, and the helpers they use in `shared/`.

A command parses its arguments, calls `configsvc.commands` or the store, and prints the result.
"""
