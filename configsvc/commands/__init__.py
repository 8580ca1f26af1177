"""What each command does. These functions take plain arguments, return data and never print."""
