"""The file formats of Talend jobs."""
