"""Let a command clean up when a scheduler stops it, as it does after Ctrl-C."""

import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def exiting_on_termination() -> Iterator[None]:
    """Raise SystemExit on SIGTERM and SIGHUP, unless the signal is ignored, as it is under nohup."""
    with ExitStack() as stack:
        for number in filter(None, (getattr(signal, name, None) for name in ("SIGTERM", "SIGHUP"))):
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, lambda received, _: sys.exit(128 + received))
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield
