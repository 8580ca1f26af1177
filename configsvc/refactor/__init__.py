"""Rename, move and merge the things in a draft, so that every job gets what it got before."""
