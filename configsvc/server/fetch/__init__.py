"""Serve contexts and plans to runners."""
