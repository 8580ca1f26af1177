"""Code that several commands, the Python API or the server use. No module here is a command."""
