"""`ctx run`: from a selection to the starts of a job."""
