"""The `ctx` command. Each subcommand parses its arguments, calls one use case and renders the result."""
