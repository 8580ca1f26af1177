"""Tell whether a workspace's files belong to its own store in `.ctx/`, or to a store that has to be named.

`ctx.lock` says which. Every command without a named store asks, so the usual answer takes one small read.
"""

import re
from contextlib import closing, suppress
from pathlib import Path

from configsvc.model.problems import Problem, Refusal

EMBEDDED = ".ctx/store.db"
LOCAL, NAMED = "local", "named"

_SERVED = ".ctx/served"
_NAME_IT = "Name the files' store with CTX_URL, CTX_DATABASE_URL or `store` in ctx.yaml."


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
            from configsvc.workspace import lock

            return written.once_secret if (written := lock.read(root)) else frozenset()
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

    from configsvc.workspace import lock

    file = root / EMBEDDED
    if not file.exists():
        return False
    try:
        written = lock.read(root)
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
