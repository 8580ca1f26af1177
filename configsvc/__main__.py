"""Start the `ctx` command quickly, and let no exception's text reach the terminal."""

import gc
import sys


def main() -> None:
    # Nearly all that a command allocates lives until it ends. Looking for garbage in it, while importing and again
    # on the way out, would take a sixth of an export's time.
    gc.set_threshold(100_000)
    from configsvc.cli.main import ctx
    from configsvc.cli.output import fault

    try:
        ctx(prog_name="ctx")
    except Exception as failure:
        sys.exit(fault(failure))
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
