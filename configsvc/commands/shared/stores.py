"""Decide what a command reads: the files, the embedded store in `.ctx/`, or a store that the settings name.

If a store is named, reads never fall back to the files. If none is, they use the files and create nothing.

`ctx.lock` records which kind of store the files came from. Files from a named store are read in its place only with
--draft, and never use the embedded store. Every command without a named store checks this, so the usual case takes one
small read.
"""

import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from datetime import datetime, timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from configsvc.commands.shared.planners import DatabasePlanner, DraftPlanner, Planner
from configsvc.model.encoding import check_code_page
from configsvc.model.problems import BadValue, Problem, Refusal, Status
from configsvc.model.progress import Progress, silently
from configsvc.workspace.ctx_yaml import Settings, read_settings
from configsvc.workspace.folder import Workspace, no_workspace

if TYPE_CHECKING:
    from configsvc.commands.shared.offline_cache import OfflineCache
    from configsvc.db.database import Database
    from configsvc.documents.snapshot import Snapshot
    from configsvc.model.revisions import Revision
    from configsvc.model.rollouts import StagesBegun, When
    from configsvc.model.state import StateValue
    from configsvc.resolve.plan import Plan
    from configsvc.runner.tree.record import RunRecord
    from configsvc.store.interface import Store
    from configsvc.store.remote.connection import Connection

EMBEDDED = ".ctx/store.db"
LOCAL, NAMED = "local", "named"

_SERVED = ".ctx/served"
_NAME_STORE_HINT = "Name the files' store with CTX_URL, CTX_DATABASE_URL or `store` in ctx.yaml."

TIMEOUT = 10.0


def locked_store_kind(root: Path) -> str | None:
    """Return the kind of store in `ctx.lock`: LOCAL or NAMED.

    It is LOCAL without a lock, and None if the lock omits it.
    """
    try:
        content = (root / "ctx.lock").read_bytes()
    except OSError:
        return LOCAL
    # Both kinds can appear, between git's conflict markers.
    kinds = {found.decode() for found in re.findall(rb"(?m)^store: *(\w+)", content)}
    return next((kind for kind in (NAMED, LOCAL) if kind in kinds), None)


def _once_secret(root: Path) -> frozenset[str]:
    """Return the variables that the lock records as secret, even if the files no longer mark them."""
    with suppress(OSError):
        if b"once_secret:" in (root / "ctx.lock").read_bytes():
            from configsvc.workspace import ctx_lock

            return written.once_secret if (written := ctx_lock.read(root)) else frozenset()
    return frozenset()


def _refuse_draft(root: Path) -> None:
    """Refuse to read the files in place of the named store that they came from."""
    kind = locked_store_kind(root)
    if kind == NAMED or (kind is None and not embedded_has_lock(root)):
        hint = "To read the files, add --draft (draft=True in Python, Env@draft in a diff), or delete ctx.lock."
        raise _no_store_named(hint)


def _refuse_embedded(root: Path) -> None:
    """Refuse to use `.ctx/` in place of the named store that the files came from."""
    if not may_use_embedded(root):
        raise _no_store_named(f"To keep the history in {EMBEDDED} instead, delete ctx.lock.")


def may_use_embedded(root: Path) -> bool:
    """Return whether the store in `.ctx/` may be used."""
    kind = locked_store_kind(root)
    if kind == NAMED:
        return (root / _SERVED).exists() and embedded_has_lock(root)
    return kind == LOCAL or embedded_has_lock(root)


def mark_served(root: Path) -> None:
    """Record that the embedded store is served, so that a lock from that server still counts as local."""
    with suppress(OSError):
        (root / _SERVED).touch()


def clear_served_mark(root: Path) -> None:
    """Forget that mark, because another store has started from these files and may have the same first revision."""
    with suppress(OSError):
        (root / _SERVED).unlink()


def embedded_has_lock(root: Path, *projects: str) -> bool:
    """Return whether the store in `.ctx/` has the lock's revision, in one of `projects` if any are given."""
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


def _no_store_named(alternative: str) -> Refusal:
    message = "No store is named, and ctx.lock is from another store than this workspace's own."
    return Refusal(Problem("other-store", message, f"{_NAME_STORE_HINT} {alternative}"))


class Stores:
    """A command's workspace and store. Connections are opened on first use."""

    def __init__(self, environ: Mapping[str, str], workspace: Workspace | None, timeout: float = TIMEOUT) -> None:
        self.workspace = workspace
        self.progress: Progress = silently
        self.environ = environ
        self._timeout = timeout
        self._databases: dict[str, Database] = {}
        self._open = ExitStack()
        settings = read_settings(workspace) if workspace else Settings()
        self.project = environ.get("CTX_PROJECT") or settings.project or "default"
        self.encoding = _encoding(environ) or settings.encoding
        url = environ.get("CTX_URL") or environ.get("CTX_DATABASE_URL") or settings.store
        self._url = url and url.rstrip("\r\n")  # A Kubernetes Secret that is made from a file keeps its line break.
        self.is_remote = bool(environ.get("CTX_URL")) or (
            not environ.get("CTX_DATABASE_URL") and (self._url or "").lower().startswith(("http://", "https://"))
        )
        if workspace and not environ.get("CTX_DATABASE_URL") and self._url and self._url.startswith("sqlite:///"):
            self._url = f"sqlite:///{workspace.root / self._url.removeprefix('sqlite:///')}"
        if self.project != "default" and not re.fullmatch(r"\w[\w.-]{0,99}", self.project):
            hint = "Use up to 100 letters, digits, underscores, dots and hyphens."
            raise Refusal(Problem("bad-name", f'"{self.project}" cannot be the name of a project.', hint))

    @property
    def is_named(self) -> bool:
        return self._url is not None

    @property
    def kind(self) -> str:
        """Return LOCAL for the workspace's embedded store and NAMED for any other, as `ctx.lock` records it."""
        file = "" if self.is_remote else self.database_url.removeprefix("sqlite:///")
        return LOCAL if os.path.realpath(file) == os.path.realpath(self.files().root / EMBEDDED) else NAMED

    @property
    def location(self) -> str:
        """Return the store's address for display, without a password or options."""
        return re.sub(r"(?<=//).*@|\?.*", "", self._url) if self._url else EMBEDDED

    def link(self, page: str) -> str | None:
        """Return the URL of one of the project's web pages, or None if the store is not a server."""
        return f"{self.connection.urls[0].rstrip('/')}/ui/{quote(self.project)}/{page}" if self.connection else None

    @cached_property
    def connection(self) -> "Connection | None":
        """Return the connection to the server, or None if the store is not a server."""
        if not (self.is_remote and self._url):
            return None
        from configsvc.store.remote.connection import Connection, connect_to_unconfirmed

        if not self.environ.get("CTX_URL"):
            return connect_to_unconfirmed(self.environ, self._url, self.project, self._timeout)
        return Connection(self.environ, self._url, self.project, self._timeout)

    @property
    def database_url(self) -> str:
        if self.is_remote:
            hint = "Set CTX_DATABASE_URL, and unset CTX_URL."
            message = "This needs the store's database, and a server is named instead."
            raise Refusal(Problem("needs-database", message, hint, status=Status.USAGE))
        return self._url or f"sqlite:///{self.files().root / EMBEDDED}"

    @property
    def is_absent(self) -> bool:
        """Return whether the store is a SQLite file that does not exist yet."""
        url = "" if self.is_remote else self.database_url
        return url.startswith("sqlite:///") and not Path(url.removeprefix("sqlite:///")).exists()

    def files(self) -> Workspace:
        """Return the workspace, or raise Refusal if there is none."""
        if self.workspace is None:
            raise no_workspace("" if self.is_named else "To use a server, set CTX_URL.")
        return self.workspace

    def refuse_missing_store_name(self) -> None:
        """Raise Refusal if the files came from a named store and no store is named now."""
        if not self.is_named:
            _refuse_embedded(self.files().root)

    def refuse_missing_store(self) -> None:
        """Raise Refusal if the files' store is not named now, or if the named SQLite file does not exist."""
        self.refuse_missing_store_name()
        if self.is_named and self.is_absent:
            hint = "Correct its path, or create it with `ctx push`."
            raise Refusal(Problem("no-store", f"The store {self.location} does not exist.", hint))

    def require_database_support(self) -> None:
        """Raise Refusal if the store is a database and only the client is installed."""
        if not self.is_remote:
            from configsvc.model.installation import require_full_package

            subject = "A store in a database" if self.is_named else f"The store in {EMBEDDED}"
            require_full_package(subject, "Or name a server in CTX_URL.")

    def database(self, create: bool = False, any_lock: bool = False) -> "Database":
        """Open the database. Without `create`, a missing SQLite file reads as empty and is not created.

        With `any_lock`, the store in `.ctx/` is opened even if `ctx.lock` came from another store.
        """
        url = self.database_url
        self.require_database_support()
        from configsvc.db.database import Database

        if not any_lock:
            self.refuse_missing_store_name()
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
        self.require_database_support()
        from configsvc.store.local.project import Project

        files = (lambda: _snapshot(self.files())) if self.workspace and self.kind == LOCAL else None
        database = self.database(create, any_lock)
        return Project(database, self.project, progress=lambda *step: self.progress(*step), files=files)

    def close(self) -> None:
        self._open.close()

    @cached_property
    def store(self) -> "Store":
        return self.open()

    def revision(self, at: str) -> "Revision":
        """Look up a revision by its number, its tag, or a time in any common notation."""
        return self.store.revision(_exact_version(at))

    def snapshot(self, at: str | None = None, draft: bool = False) -> "Snapshot":
        if self.reads_files(at, draft):
            return _snapshot(self.files())
        return stored(self.store, self.revision(at or "head").number)

    def read_state(self, plan: "Plan", parent: "RunRecord | None" = None) -> Sequence["StateValue"]:
        """Return the state of a plan's job. Inside a run of that job, it is the state that the run started with."""
        from configsvc.commands.shared.stored_state import read_state

        return read_state(self, plan, parent)

    def planner(
        self,
        at: str | None = None,
        draft: bool = False,
        max_stale: timedelta | None = None,
        overridden: Iterable[str] = (),
        prefetch: bool = False,
        viewing: bool = False,
        when: "When" = None,
        started: datetime | None = None,
    ) -> Planner:
        """Return the planner for a version. `overridden`, `prefetch` and `viewing` are as in `RemotePlanner`.

        `started` is the start of the job tree whose stages `when` gives.
        """
        if self.reads_files(at, draft):
            return self.live_planner(at, draft, when=when)
        # With `max_stale`, a current plan must still arrive while the server cannot read its secrets.
        live = self.live_planner(at, draft, overridden, prefetch and max_stale is None, viewing, when)
        folder = _cache_folder(self.environ)
        if max_stale is None and not (folder and os.path.exists(folder)):
            return live  # There is nothing to cache or to refresh, so the cache's code is not even loaded.
        return self.caching_planner(live, at, max_stale, when, started)

    def caching_planner(
        self,
        live: Planner,
        at: str | None,
        max_stale: timedelta | None = None,
        when: "When" = None,
        started: datetime | None = None,
    ) -> Planner:
        """Wrap a store's planner so that it uses and refreshes the offline cache. A preview does neither."""
        if isinstance(when, datetime):
            return live
        from configsvc.commands.shared.offline_cache import CachingPlanner

        return CachingPlanner(live, self._offline_cache, at, max_stale, when, started)

    def live_planner(
        self,
        at: str | None = None,
        draft: bool = False,
        overridden: Iterable[str] = (),
        prefetch: bool = False,
        viewing: bool = False,
        when: "When" = None,
    ) -> Planner:
        """Return a planner that bypasses the offline cache."""
        stages = partial(self._stages, at, when)
        if self.reads_files(at, draft):
            return DraftPlanner(_snapshot(self.files()), None, stages)
        if self.connection:
            from configsvc.store.remote.plans import RemotePlanner

            return RemotePlanner(self.connection, at and _exact_version(at), overridden, prefetch, viewing, when)
        return DatabasePlanner(
            lambda: self.revision(at or "head").number, lambda revision: stored(self.store, revision), stages
        )

    def _stages(
        self, at: str | None, when: "When", snapshot: "Snapshot", environment: str, revision: int | None
    ) -> tuple["StagesBegun", datetime | None]:
        if isinstance(when, tuple):
            return when, None
        from configsvc.commands.shared.rollout_stages import stages_of

        return stages_of(self, snapshot, environment, revision, when, at)

    def _offline_cache(self) -> "OfflineCache":
        from configsvc.commands.shared.offline_cache import OfflineCache, server_login

        keeps_readings = True
        if self.connection:
            login, keeps_readings = server_login(self.connection.urls, self.connection.token, self.environ)
        elif (file := self.database_url.removeprefix("sqlite:///")) != self.database_url:
            login = [str(Path(file).absolute())]
        else:
            login = [self.database_url, *sorted(f"{k}={v}" for k, v in self.environ.items() if k.startswith("PG"))]
        return OfflineCache(_cache_folder(self.environ), [self.project, *login], keeps_readings)

    def reads_files(self, at: str | None, draft: bool) -> bool:
        """Return whether to read the files. Raise Refusal if they came from a store that is not named now."""
        if draft or at is not None or self.is_named:
            return draft
        _refuse_draft(self.files().root)
        return True


def _cache_folder(environ: Mapping[str, str]) -> Path | None:
    """Return the offline cache's folder, or None if the user has no home folder."""
    if chosen := environ.get("CTX_CACHE_DIR"):
        return Path(chosen)
    home = environ.get("HOME") or os.path.expanduser("~")
    usual = {"win32": environ.get("LOCALAPPDATA", ""), "darwin": f"{home}/Library/Caches"}
    candidates = (environ.get("XDG_CACHE_HOME", ""), usual.get(sys.platform, f"{home}/.cache"))
    return next((Path(folder, "configsvc") for folder in candidates if os.path.isabs(folder)), None)


def _encoding(environ: Mapping[str, str]) -> str | None:
    try:
        return check_code_page(name) if (name := environ.get("CTX_ENCODING")) else None
    except BadValue as failure:
        raise Refusal(failure.problem._replace(message=f"CTX_ENCODING: {failure}", status=Status.USAGE)) from None


def _exact_version(at: str) -> str:
    """Convert a time to ISO 8601 with its zone, and leave a revision or tag unchanged. A leading @ is removed."""
    from configsvc.commands.shared.times import read_moment

    at = at.removeprefix("@") or at
    moment = read_moment(at, end=True)
    return moment.isoformat() if moment else at


def _snapshot(files: Workspace) -> "Snapshot":
    from configsvc.documents.snapshot import Snapshot  # Not loaded when fetching from a server.

    return Snapshot(files, _once_secret(files.root))


def stored(store: "Store", revision: int) -> "Snapshot":
    """Return the configuration of a published revision."""
    from configsvc.documents.contents import stored_documents
    from configsvc.documents.snapshot import Snapshot

    documents = stored_documents(store.tree(revision), lambda hashes: store.contents(revision, hashes))
    return Snapshot(documents, store.secrets())
