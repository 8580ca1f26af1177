"""Read Talend projects, exports and built jobs."""
