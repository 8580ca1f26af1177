"""Options and output helpers that several commands use. No module here is a command."""
