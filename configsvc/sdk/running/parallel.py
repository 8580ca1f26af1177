"""Run rows side by side, as many as were asked for and the limit on open files allows."""

import os
import sys
from collections.abc import Callable, Sequence

from configsvc.model.problems import Problem

MOST_PARALLEL = 256

_DESCRIPTORS_OF_A_ROW = 12
_DESCRIPTORS_OF_CTX = 32


def for_each(
    one: Callable[[int], None], count: int, parallel: int, report: Callable[[Sequence[Problem]], None]
) -> None:
    parallel = min(parallel, count)
    if parallel > (most := _most_at_once()):
        message = f"The limit on open files lets only {most} of the rows run at once."
        report([Problem("few-descriptors", message, "Raise it with `ulimit -n`.", warning=True)])
        parallel = most
    if parallel == 1:
        for number in range(count):
            one(number)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(parallel) as pool:
        list(pool.map(one, range(count)))


def _most_at_once() -> int:
    if sys.platform == "win32":
        return MOST_PARALLEL
    limit = os.sysconf("SC_OPEN_MAX")
    return MOST_PARALLEL if limit < 0 else max(1, (limit - _DESCRIPTORS_OF_CTX) // _DESCRIPTORS_OF_A_ROW)
