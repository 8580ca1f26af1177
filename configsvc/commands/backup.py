"""Back up a store. Through a server, only one project is backed up."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from configsvc.commands.shared.stores import Stores
from configsvc.db import backup as copying
from configsvc.model.problems import Problem, Refusal
from configsvc.model.progress import Progress
from configsvc.store.remote.backups import download_backup


def backup(stores: Stores, file: Path) -> dict[str, int]:
    """Write a backup file, and return the latest revision number of each project."""
    progress = percent_progress(stores.progress, "Backing up")
    if stores.connection:
        return copying.save_download(partial(download_backup, stores.connection, progress), file)
    if stores.is_absent:  # An empty backup must not replace last night's.
        raise Refusal(Problem("no-store", f"There is no store at {stores.location}.", "`ctx push` starts one."))
    return copying.backup(stores.database(), file, progress)


def percent_progress(progress: Progress, description: str) -> Callable[[int, int], None]:
    """Adapt a Progress to a callback that takes the amount done and the total."""
    steps, reached = iter(progress(range(101), description)), -1

    def advance(done: int, total: int) -> None:
        nonlocal reached
        while reached < 100 * done // total:
            reached = next(steps)

    return advance
