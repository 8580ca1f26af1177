"""Windows replaces no file while it is open, and opens none while it is being replaced."""

import sys
import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

_PATIENCE_SECONDS = 2.0 if sys.platform == "win32" else 0.0


def in_turn(action: Callable[..., Result], *arguments: object) -> Result:
    """Waits a little for another process, such as a reader or a virus scanner, to let go of the file."""
    end = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return action(*arguments)
        except PermissionError:
            if time.monotonic() >= end:
                raise
        time.sleep(0.01)
