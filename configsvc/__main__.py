"""Start the `ctx` command quickly, and let no exception's text reach the terminal."""

import gc
import sys


def main() -> None:
    # Nearly all that a command allocates lives until it ends. Looking for garbage in it, while importing and again
    # on the way out, would take a sixth of an export's time.
    gc.set_threshold(100_000)
    from configsvc.cli.main import ctx

    try:
        ctx(prog_name="ctx")
    except OSError as failure:
        sys.exit(f"error: {failure.strerror or type(failure).__name__}.")
    except Exception as failure:
        import traceback

        # An exception's text may quote a secret. The frames cannot.
        frames = "".join(traceback.format_tb(failure.__traceback__))
        sys.exit(f"{frames}error: {type(failure).__name__}. This is a fault in ctx: please report it.")
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
