"""Run runners, bursts, watchers and editors against two replicas while they, PostgreSQL and Vault fail. Linux only.

    python -m benchmarks.soak [--seconds N] [--seed S]

The seed fixes the order and the length of the faults, but not how they fall among the requests.
"""

from benchmarks.soak.run import main

__all__ = ["main"]
