"""What the runs of one job tree share."""
