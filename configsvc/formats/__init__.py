"""Write a context in each file format, and read the files that a runner loads. Start with `registry.py`."""
