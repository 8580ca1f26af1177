"""A progress bar on standard error. It appears only on a terminal, and only when the work is slow."""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from threading import Timer
from typing import Any

from configsvc.model.progress import Progress, Step, silently

_DELAY_SECONDS = 0.5


@contextmanager
def showing_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield silently
        return
    from rich import progress as rich
    from rich.console import Console

    columns: list[Any] = [rich.SpinnerColumn(), "{task.description}", rich.BarColumn(), rich.TimeElapsedColumn()]
    bar = rich.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task("Working", total=None)

    def track(steps: Collection[Step], description: str, /) -> Iterator[Step]:
        for done, step in enumerate(steps):
            bar.update(task, description=description, completed=done, total=len(steps))
            yield step

    timer = Timer(_DELAY_SECONDS, bar.start)
    timer.start()
    try:
        yield track
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()
