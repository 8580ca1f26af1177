"""One module for each format, numbered from 0001. A released one never changes."""
