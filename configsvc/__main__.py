"""Start and end the `ctx` command quickly, and let no exception's text reach the terminal."""

import atexit
import gc
import os
import sys
from contextlib import suppress


def main() -> None:
    # Nearly all that a command allocates lives until it ends. Looking for garbage in it, and taking it apart on the
    # way out, would take a fifth of an export's time.
    gc.set_threshold(100_000)
    status: list[object] = []
    atexit.register(_leave, status)  # Before all others, so that it runs after them.
    from configsvc.cli.main import ctx
    from configsvc.cli.output import fault

    try:
        ctx(prog_name="ctx")
    except SystemExit as ending:
        status.append(ending.code)
        raise
    except Exception as failure:
        sys.exit(fault(failure))


def _leave(status: list[object]) -> None:
    """Where anything is unusual, Python's own ending deals with it."""
    if status and isinstance(code := status[0], int) and sys.stdout and sys.stderr:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(code)


if __name__ == "__main__":
    main()
