"""Compute the file changes of a rollback, and check that they give runners what they got before."""
