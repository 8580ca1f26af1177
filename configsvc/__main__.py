"""The entry point of `ctx`. It starts and exits quickly, and keeps the text of exceptions off the terminal."""

import atexit
import gc
import os
import sys
from contextlib import suppress


def main() -> None:
    # Nearly all that a command allocates lives until it ends. Collecting garbage, and freeing it all on exit,
    # would take a fifth of an export's time.
    gc.set_threshold(100_000)
    status: list[object] = []
    atexit.register(_exit_quickly, status)  # Registered first, so that it runs last.
    from configsvc.cli.main import ctx
    from configsvc.cli.shared.output import crash_message

    try:
        # On Windows, click would replace *, ~, %NAME% and $NAME in every argument, even in values and job arguments.
        ctx(prog_name="ctx", windows_expand_args=False)
    except SystemExit as exit_request:
        if isinstance(exit_request.code, int) and exit_request.code >= 2**31:
            exit_request.code -= 2**32  # A job's status on Windows has 32 bits, and Python exits with a signed one.
        status.append(exit_request.code)
        raise
    except Exception as failure:
        sys.exit(crash_message(failure))


def _exit_quickly(status: list[object]) -> None:
    """Exit without Python's cleanup. In any unusual case, return and let Python shut down normally."""
    if status and isinstance(code := status[0], int) and sys.stdout and sys.stderr:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(code)


if __name__ == "__main__":
    main()
