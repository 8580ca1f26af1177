"""Pace the retries of a request to Vault or to a cloud. The libraries' own retries know nothing of the deadline."""

import random
import time

from configsvc.providers.deadline import Deadline

RETRIES = 2
RETRY_SECONDS = 1.0
"""As in Vault's own client, the nth retry waits n times this long, plus up to 50% of jitter."""
_LAST_ATTEMPT_SECONDS = 0.5
"""An attempt that the deadline cuts short would report a timeout in place of the cause."""


def wait_to_retry(deadline: Deadline, retries: int, allowed: int | None, at_least: float = 0) -> bool:
    """Wait before the next attempt, or return False if there should be none. `allowed` is None for no limit."""
    longest = deadline.remaining() - _LAST_ATTEMPT_SECONDS
    if (allowed is not None and retries >= allowed) or longest <= at_least:
        return False
    time.sleep(min(longest, max(at_least, RETRY_SECONDS * (retries + 1) * random.uniform(1, 1.5))))
    return True
