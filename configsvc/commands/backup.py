"""Back up a store. Through a server, only one project is backed up."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from configsvc.commands.shared.stores import Stores
from configsvc.db import backup as copying
from configsvc.db.database import Database
from configsvc.model.problems import Problem, Refusal
from configsvc.model.progress import Progress
from configsvc.store.remote.project import RemoteStore


def backup(stores: Stores, file: Path) -> dict[str, int]:
    """Write a backup file, and return the latest revision number of each project."""
    if stores.connection:
        return _save_download(RemoteStore(stores.connection).backup(), file, stores.progress)
    if stores.is_absent:  # An empty backup must not replace last night's.
        raise Refusal(Problem("no-store", f"There is no store at {stores.location}.", "`ctx push` starts one."))
    return copying.backup(stores.database(), file, percent_progress(stores.progress, "Backing up"))


def _save_download(received: bytes, file: Path, progress: Progress) -> dict[str, int]:
    """Save a server's backup. It is first restored into a temporary store, to check it before it replaces a file."""
    with TemporaryDirectory(prefix="ctx-backup-") as folder, closing(Database(f"sqlite:///{folder}/store.db")) as copy:
        download = Path(folder, "download")
        download.write_bytes(received)
        try:
            copying.restore(copy, download)
        except Refusal as refusal:
            message = f"The server's backup fails its check, so {file} was not written."
            raise Refusal(Problem("bad-reply", message, "Try again."), *refusal.problems) from None
        return copying.backup(copy, file, percent_progress(progress, "Backing up"))


def percent_progress(progress: Progress, description: str) -> Callable[[int, int], None]:
    """Adapt a Progress to a callback that takes the amount done and the total."""
    steps, reached = iter(progress(range(101), description)), -1

    def advance(done: int, total: int) -> None:
        nonlocal reached
        while reached < 100 * done // total:
            reached = next(steps)

    return advance
