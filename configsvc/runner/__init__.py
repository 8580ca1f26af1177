"""Launch a job with its context: deliver it privately, watch over the process, and keep its tree's state."""
