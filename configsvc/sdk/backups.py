"""Back a store up and restore it. Each gives the head of every project."""

from collections.abc import Callable
from pathlib import Path

from configsvc.model.problems import Problem, Refusal
from configsvc.model.progress import Progress
from configsvc.sdk.stores import Stores
from configsvc.store import backup as copying


def backup(stores: Stores, file: Path) -> dict[str, int]:
    if stores.is_absent:  # An empty backup must not replace last night's.
        raise Refusal(Problem("no-store", f"There is no store at {stores.location}.", "`ctx push` starts one."))
    return copying.backup(stores.database(), file, _in_percent(stores.progress, "Backing up"))


def restore(stores: Stores, file: Path) -> dict[str, int]:
    return copying.restore(stores.database(create=True), file, _in_percent(stores.progress, "Restoring"))


def _in_percent(progress: Progress, doing: str) -> Callable[[int, int], None]:
    steps, reached = iter(progress(range(101), doing)), -1

    def advance(done: int, total: int) -> None:
        nonlocal reached
        while reached < 100 * done // total:
            reached = next(steps)

    return advance
