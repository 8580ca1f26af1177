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
    from configsvc.cli.shared.output import fault

    try:
        # On Windows, click would replace *, ~, %NAME% and $NAME in every argument, though it is a value or the job's.
        ctx(prog_name="ctx", windows_expand_args=False)
    except SystemExit as ending:
        if isinstance(ending.code, int) and ending.code >= 2**31:
            ending.code -= 2**32  # A job's status on Windows has 32 bits, and Python exits with a signed one.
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
