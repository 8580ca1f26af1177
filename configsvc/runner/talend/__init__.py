"""Deliver a context to a built Talend job and its children."""
