"""Start and supervise a job's process, on POSIX and on Windows."""
