"""Retry file operations on Windows, where an open file cannot be replaced, nor opened while being replaced."""

import sys
import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

_RETRY_SECONDS = 2.0 if sys.platform == "win32" else 0.0


def retry_if_locked(action: Callable[..., Result], *arguments: object) -> Result:
    """Call `action`, retrying briefly while another process, such as a reader or a virus scanner, has the file open."""
    end = time.monotonic() + _RETRY_SECONDS
    while True:
        try:
            return action(*arguments)
        except PermissionError:
            if time.monotonic() >= end:
                raise
        time.sleep(0.01)
