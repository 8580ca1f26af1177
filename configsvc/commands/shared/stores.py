"""Decide where a command reads: the files, the store in `.ctx/`, or a store that is named.

With a store named, reads never fall back to the files. With none, they use the files and create nothing.
Files that came from a named store are never read in its place unless asked for, and never get the store in `.ctx/`.
"""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing, suppress
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from configsvc.commands.shared.planners import DatabasePlanner, DraftPlanner, Planner
from configsvc.model.problems import BadValue, Problem, Refusal, Status
from configsvc.model.progress import Progress, silently
from configsvc.model.text import code_page_named
from configsvc.workspace.ctx_yaml import Settings, read_settings
from configsvc.workspace.folder import Workspace, no_workspace

if TYPE_CHECKING:
    from configsvc.commands.shared.offline_cache import OfflineCache
    from configsvc.db.database import Database
    from configsvc.documents.snapshot import Snapshot
    from configsvc.model.revisions import Revision
    from configsvc.store.interface import Store
    from configsvc.store.remote.connection import Connection

EMBEDDED = ".ctx/store.db"
LOCAL, NAMED = "local", "named"

_SERVED = ".ctx/served"
_NAME_IT = "Name the files' store with CTX_URL, CTX_DATABASE_URL or `store` in ctx.yaml."

TIMEOUT = 10.0


def stated_store(root: Path) -> str | None:
    """LOCAL or NAMED. It is LOCAL without a lock, and None if the lock does not say."""
    try:
        content = (root / "ctx.lock").read_bytes()
    except OSError:
        return LOCAL
    # Both can stand between git's conflict markers.
    stated = {found.decode() for found in re.findall(rb"(?m)^store: *(\w+)", content)}
    return next((kind for kind in (NAMED, LOCAL) if kind in stated), None)


def once_secret(root: Path) -> frozenset[str]:
    """The variables that the lock says were marked secret, although the files may not mark them."""
    with suppress(OSError):
        if b"once_secret:" in (root / "ctx.lock").read_bytes():
            from configsvc.workspace import ctx_lock

            return written.once_secret if (written := ctx_lock.read(root)) else frozenset()
    return frozenset()


def refuse_draft(root: Path) -> None:
    """Refuse to read the files in place of the named store that they came from."""
    stated = stated_store(root)
    if stated == NAMED or (stated is None and not holds_lock(root)):
        hint = "To read the files, add --draft (draft=True in Python, Env@draft in a diff), or delete ctx.lock."
        raise _unnamed(hint)


def refuse_embedded(root: Path) -> None:
    """Refuse to use `.ctx/` in place of the named store that the files came from."""
    if not is_own(root):
        raise _unnamed(f"To keep the history in {EMBEDDED} instead, delete ctx.lock.")


def is_own(root: Path) -> bool:
    """Whether the store in `.ctx/` may be used."""
    stated = stated_store(root)
    if stated == NAMED:
        return (root / _SERVED).exists() and holds_lock(root)
    return stated == LOCAL or holds_lock(root)


def note_served(root: Path) -> None:
    """Record that CTX_URL may name the workspace's own store, so that a lock from its server is still its own."""
    with suppress(OSError):
        (root / _SERVED).touch()


def note_moved(root: Path) -> None:
    """Record that another store has started from these files, and so may have the same first revision."""
    with suppress(OSError):
        (root / _SERVED).unlink()


def holds_lock(root: Path, *projects: str) -> bool:
    """Whether the store in `.ctx/` has the lock's revision, in one of these projects if any are given."""
    import sqlite3  # SQLAlchemy would double the time of an export.

    from configsvc.workspace import ctx_lock

    file = root / EMBEDDED
    if not file.exists():
        return False
    try:
        written = ctx_lock.read(root)
    except Refusal:
        return True  # A push or a pull says what is wrong with the lock.
    query = "SELECT project FROM ctx_revisions WHERE number = ? AND digest = ?"
    with suppress(sqlite3.Error), closing(sqlite3.connect(file)) as connection:
        holders = {name for (name,) in connection.execute(query, written[:2])} if written else set()
        return bool(holders.intersection(projects) if projects else holders)
    return False


def _unnamed(otherwise: str) -> Refusal:
    message = "No store is named, and ctx.lock is from another store than this workspace's own."
    return Refusal(Problem("other-store", message, f"{_NAME_IT} {otherwise}"))


class Stores:
    def __init__(self, environ: Mapping[str, str], workspace: Workspace | None, timeout: float = TIMEOUT) -> None:
        self.workspace = workspace
        self.progress: Progress = silently
        self._environ = environ
        self._timeout = timeout
        self._databases: dict[str, Database] = {}
        self._open = ExitStack()
        settings = read_settings(workspace) if workspace else Settings()
        self.project = environ.get("CTX_PROJECT") or settings.project or "default"
        self.encoding = _encoding(environ) or settings.encoding
        self._url = environ.get("CTX_URL") or environ.get("CTX_DATABASE_URL") or settings.store
        self.is_remote = bool(environ.get("CTX_URL")) or (
            not environ.get("CTX_DATABASE_URL") and bool(re.match("https?://", self._url or "", re.IGNORECASE))
        )
        if workspace and not environ.get("CTX_DATABASE_URL") and self._url and self._url.startswith("sqlite:///"):
            self._url = f"sqlite:///{workspace.root / self._url.removeprefix('sqlite:///')}"
        if not re.fullmatch(r"\w[\w.-]{0,99}", self.project):
            hint = "Use up to 100 letters, digits, underscores, dots and hyphens."
            raise Refusal(Problem("bad-name", f'"{self.project}" cannot be the name of a project.', hint))

    @property
    def is_named(self) -> bool:
        return self._url is not None

    @property
    def kind(self) -> str:
        """For `ctx.lock`: whether this is the workspace's own store."""
        file = "" if self.is_remote else self.database_url.removeprefix("sqlite:///")
        return LOCAL if os.path.realpath(file) == os.path.realpath(self.files().root / EMBEDDED) else NAMED

    @property
    def location(self) -> str:
        """For people: without a password or options."""
        return re.sub(r"(?<=//).*@|\?.*", "", self._url) if self._url else EMBEDDED

    def link(self, page: str) -> str | None:
        """To one of the project's pages, if the store is a server."""
        return f"{self.connection.urls[0].rstrip('/')}/ui/{quote(self.project)}/{page}" if self.connection else None

    @cached_property
    def connection(self) -> "Connection | None":
        """None unless the store is a server."""
        if not (self.is_remote and self._url):
            return None
        from configsvc.store.remote.connection import Connection, refuse_unchosen

        if not self._environ.get("CTX_URL"):
            refuse_unchosen(self._url)
        return Connection(self._environ, self._url, self.project, self._timeout)

    @property
    def database_url(self) -> str:
        if self.is_remote:
            hint = "Set CTX_DATABASE_URL, and unset CTX_URL."
            message = "This needs the store's database, and a server is named instead."
            raise Refusal(Problem("needs-database", message, hint, status=Status.USAGE))
        return self._url or f"sqlite:///{self.files().root / EMBEDDED}"

    @property
    def is_absent(self) -> bool:
        """It is a SQLite file that is not there yet."""
        url = "" if self.is_remote else self.database_url
        return url.startswith("sqlite:///") and not Path(url.removeprefix("sqlite:///")).exists()

    def files(self) -> Workspace:
        if self.workspace is None:
            raise no_workspace()
        return self.workspace

    def refuse_forgotten(self) -> None:
        """Refuse if no store is named, and the files came from one that was."""
        if not self.is_named:
            refuse_embedded(self.files().root)

    def database(self, create: bool = False, any_lock: bool = False) -> "Database":
        """Without `create`, a SQLite file that is not there yet reads as empty, and stays absent.

        With `any_lock`, the store in `.ctx/` is opened even if `ctx.lock` is from another.
        """
        from configsvc.db.database import Database

        url = self.database_url
        if not any_lock:
            self.refuse_forgotten()
        if create and not self._url:
            self.files().make_state_folder()
        elif not create and self.is_absent:
            from tempfile import TemporaryDirectory

            url = f"sqlite:///{self._open.enter_context(TemporaryDirectory())}/empty.db"
        if url not in self._databases:
            self._databases[url] = self._open.enter_context(closing(Database(url, self._timeout)))
        return self._databases[url]

    def open(self, create: bool = False, any_lock: bool = False) -> "Store":
        if self.connection:
            from configsvc.store.remote.project import RemoteStore

            return RemoteStore(self.connection)
        from configsvc.store.local.project import Project

        return Project(self.database(create, any_lock), self.project, progress=lambda *step: self.progress(*step))

    def close(self) -> None:
        self._open.close()

    @cached_property
    def store(self) -> "Store":
        return self.open()

    def revision(self, at: str) -> "Revision":
        """Like the store's, but a time may be spelled in any usual way."""
        return self.store.revision(exact_version(at))

    def snapshot(self, at: str | None = None, draft: bool = False) -> "Snapshot":
        if self.reads_files(at, draft):
            return _snapshot(self.files())
        return stored(self.store, self.revision(at or "head").number)

    def planner(
        self,
        at: str | None = None,
        draft: bool = False,
        max_stale: timedelta | None = None,
        overridden: Iterable[str] = (),
    ) -> Planner:
        """`overridden` are names for a server's audit."""
        if self.reads_files(at, draft):
            return self.live_planner(at, draft)
        live, folder = self.live_planner(at, draft, overridden), _cache_folder(self._environ)
        if max_stale is None and not (folder and os.path.exists(folder)):
            return live  # There is nothing to cache or to refresh, so the cache's code is not even loaded.
        return self.keeping(live, at, max_stale)

    def keeping(self, live: Planner, at: str | None, max_stale: timedelta | None = None) -> Planner:
        """A store's planner, whose answers also bring the kept ones up to date."""
        from configsvc.commands.shared.offline_cache import CachingPlanner

        return CachingPlanner(live, self._shelf, at, max_stale)

    def live_planner(self, at: str | None = None, draft: bool = False, overridden: Iterable[str] = ()) -> Planner:
        """One that has nothing to do with kept answers."""
        if self.reads_files(at, draft):
            return DraftPlanner(_snapshot(self.files()))
        if self.connection:
            from configsvc.store.remote.plans import RemotePlanner

            return RemotePlanner(self.connection, at and exact_version(at), overridden)
        return DatabasePlanner(
            lambda: self.revision(at or "head").number, lambda revision: stored(self.store, revision)
        )

    def _shelf(self) -> "OfflineCache":
        from configsvc.commands.shared.offline_cache import OfflineCache

        if self.connection:
            login = [*sorted(self.connection.urls), self.connection.token]
        elif (file := self.database_url.removeprefix("sqlite:///")) != self.database_url:
            login = [str(Path(file).absolute())]
        else:
            login = [self.database_url, *sorted(f"{k}={v}" for k, v in self._environ.items() if k.startswith("PG"))]
        return OfflineCache(_cache_folder(self._environ), [self.project, *login])

    def reads_files(self, at: str | None, draft: bool) -> bool:
        """Refuses where the files would stand in for a store that was not named."""
        if draft or at is not None or self.is_named:
            return draft
        refuse_draft(self.files().root)
        return True


def _cache_folder(environ: Mapping[str, str]) -> Path | None:
    """None for a user without a home."""
    if chosen := environ.get("CTX_CACHE_DIR"):
        return Path(chosen)
    home = environ.get("HOME") or os.path.expanduser("~")
    usual = {"win32": environ.get("LOCALAPPDATA", ""), "darwin": f"{home}/Library/Caches"}
    candidates = (environ.get("XDG_CACHE_HOME", ""), usual.get(sys.platform, f"{home}/.cache"))
    return next((Path(folder, "configsvc") for folder in candidates if os.path.isabs(folder)), None)


def _encoding(environ: Mapping[str, str]) -> str | None:
    try:
        return code_page_named(name) if (name := environ.get("CTX_ENCODING")) else None
    except BadValue as failure:
        raise Refusal(failure.problem._replace(message=f"CTX_ENCODING: {failure}", status=Status.USAGE)) from None


def exact_version(at: str) -> str:
    """A time as ISO 8601 with its zone; a revision or a tag as it is. `ctx diff` writes an @ before them."""
    from configsvc.commands.shared.times import read_moment

    at = at.removeprefix("@") or at
    moment = read_moment(at, end=True)
    return moment.isoformat() if moment else at


def _snapshot(files: Workspace) -> "Snapshot":
    from configsvc.documents.snapshot import Snapshot  # A server's runner reads no documents.

    return Snapshot(files, once_secret(files.root))


def stored(store: "Store", revision: int) -> "Snapshot":
    from configsvc.documents.contents import stored_documents
    from configsvc.documents.snapshot import Snapshot

    documents = stored_documents(store.tree(revision), lambda hashes: store.contents(revision, hashes))
    return Snapshot(documents, store.secrets())
