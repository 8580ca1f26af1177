"""Find the groups, jobs and customers that a change can affect."""
