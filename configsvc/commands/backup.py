"""Back a store up and restore it. Each gives the head of every project. A server backs up one, and restores none."""

from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from configsvc.commands.stores import Stores, stated_store
from configsvc.db import backup as copying
from configsvc.db.database import Database
from configsvc.model.access import Allowance, AuditEntry, Token
from configsvc.model.change_requests import MOST_LISTED, OPEN, ChangeRequest, Protection
from configsvc.model.problems import Problem, Refusal
from configsvc.model.progress import Progress
from configsvc.model.webhooks import Webhook
from configsvc.store.local.project import Project
from configsvc.store.remote.project import RemoteStore


def backup(stores: Stores, file: Path) -> dict[str, int]:
    if stores.connection:
        return _keep(RemoteStore(stores.connection).backup(), file, stores.progress)
    if stores.is_absent:  # An empty backup must not replace last night's.
        raise Refusal(Problem("no-store", f"There is no store at {stores.location}.", "`ctx push` starts one."))
    return copying.backup(stores.database(), file, _in_percent(stores.progress, "Backing up"))


class RestoredAccess(NamedTuple):
    """What is in force in a restored project. Any of it may have been withdrawn or tightened since the backup."""

    tokens: list[Token]
    allowances: list[Allowance]
    webhooks: list[Webhook]
    protections: list[Protection]
    requests: list[ChangeRequest]


def restore(stores: Stores, file: Path, revoker: str | None = None) -> dict[str, int]:
    """Fill an empty store from a backup. If `revoker` is given, every token is revoked under that name."""
    revocation = None if revoker is None else AuditEntry(datetime.now(UTC), revoker, "token-revoke")
    # A lock that does not name its kind of store may be from the very store that is restored.
    any_lock = stores.workspace is not None and stated_store(stores.workspace.root) is None
    database = stores.database(create=True, any_lock=any_lock)
    return copying.restore(database, file, _in_percent(stores.progress, "Restoring"), revocation)


def restored_access(stores: Stores) -> dict[str, RestoredAccess]:
    database, now, found = stores.database(any_lock=True), datetime.now(UTC), {}
    for name in copying.project_names(database):
        project = Project(database, name)
        found[name] = RestoredAccess(
            [token for token in project.admin.tokens() if token.state(now) == "active"],
            project.admin.allowances(),
            project.webhooks.all(),
            project.changes.protections(),
            project.changes.list(OPEN, MOST_LISTED),
        )
    return found


def _keep(received: bytes, file: Path, progress: Progress) -> dict[str, int]:
    """By way of a restore, so that what a server sent is checked before it replaces anything."""
    with TemporaryDirectory(prefix="ctx-backup-") as folder, closing(Database(f"sqlite:///{folder}/store.db")) as copy:
        download = Path(folder, "download")
        download.write_bytes(received)
        try:
            copying.restore(copy, download)
        except Refusal as refusal:
            message = f"The server's backup fails its check, so {file} was not written."
            raise Refusal(Problem("bad-reply", message, "Try again."), *refusal.problems) from None
        return copying.backup(copy, file, _in_percent(progress, "Backing up"))


def _in_percent(progress: Progress, doing: str) -> Callable[[int, int], None]:
    steps, reached = iter(progress(range(101), doing)), -1

    def advance(done: int, total: int) -> None:
        nonlocal reached
        while reached < 100 * done // total:
            reached = next(steps)

    return advance
