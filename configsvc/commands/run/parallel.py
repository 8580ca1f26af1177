"""Run rows at the same time, within the limit on open files."""

import os
import sys
from collections.abc import Callable, Sequence

from configsvc.model.problems import Problem

MAX_PARALLEL = 256

_DESCRIPTORS_PER_ROW = 12
_RESERVED_DESCRIPTORS = 32


def run_in_parallel(
    one: Callable[[int], None], count: int, parallel: int, report: Callable[[Sequence[Problem]], None]
) -> None:
    """Call `one` for each row, with up to `parallel` at once, or fewer if the open file limit requires it."""
    parallel = min(parallel, count)
    if parallel > (maximum := _max_parallel_rows()):
        message = f"The limit on open files lets only {maximum} of the rows run at once."
        report([Problem("few-descriptors", message, "Raise it with `ulimit -n`.", warning=True)])
        parallel = maximum
    if parallel == 1:
        for number in range(count):
            one(number)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(parallel) as pool:
        list(pool.map(one, range(count)))


def _max_parallel_rows() -> int:
    if sys.platform == "win32":
        return MAX_PARALLEL
    limit = os.sysconf("SC_OPEN_MAX")
    return MAX_PARALLEL if limit < 0 else max(1, (limit - _RESERVED_DESCRIPTORS) // _DESCRIPTORS_PER_ROW)
