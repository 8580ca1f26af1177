"""Write what a reader found into the workspace's files. Start with `write.py`."""
