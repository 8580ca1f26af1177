"""State shared by a job tree: a run and all the runs that its job starts."""
