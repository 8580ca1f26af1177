"""Run a job: deliver its context privately, supervise its process, and share state within its job tree."""

RUN_VARIABLE = "CTX_RUN"
"""The OS variable that holds the path of the current run's private folder."""

RESULTS_VARIABLE = "CTX_RESULTS_FILE"
"""The OS variable that holds the path of a file to which the job may write its results."""
