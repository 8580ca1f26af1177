"""Launch a job with its context: deliver it privately, watch over the process, and keep its tree's state."""

RUN_VARIABLE = "CTX_RUN"
"""Names the private folder of the run that a process is inside."""
