"""Share the outcome of a login that must not be repeated, such as one with a wrapping token or a wrong password.

A process keeps it in memory, for all its clients. The processes of a job tree or a server also keep it in their private
folder, in a SQLite file, whose lock makes them take turns and is released however a process ends.
"""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from configsvc.model.vault_logins import CACHE_FOLDER
from configsvc.providers.deadline import Deadline
from configsvc.providers.vault.errors import timed_out
from configsvc.providers.vault.settings import Settings, Variables

Entry = dict[str, Any]

_in_memory: dict[str, tuple[threading.Lock, Entry]] = {}


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


class LoginCache:
    def __init__(self, variables: Variables, settings: Settings) -> None:
        self._file = variables.path(CACHE_FOLDER) / "vault-login.db" if variables.text(CACHE_FOLDER) else None
        self._settings = settings

    @contextmanager
    def entry(self, deadline: Deadline, *credentials: object) -> Iterator[Entry]:
        """Yield what is known about these credentials, to one caller at a time. Changes are saved even if it fails."""
        key = digest(self._settings.address, self._settings.namespace, *credentials)
        lock, entry = _in_memory.setdefault(key, (threading.Lock(), {}))
        if not lock.acquire(timeout=deadline.remaining()):
            raise timed_out(self._settings.address, deadline.seconds)
        with ExitStack() as stack:
            stack.callback(lock.release)
            try:
                if self._file:
                    database = stack.enter_context(closing(sqlite3.connect(self._file, deadline.remaining())))
                    _lock_and_load(database, key, entry)
                    stack.callback(_save, database, key, entry)
            except sqlite3.Error as error:
                # If the folder is gone, this process still has its memory.
                if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                    raise timed_out(self._settings.address, deadline.seconds) from None
            yield entry


def _lock_and_load(database: sqlite3.Connection, key: str, entry: Entry) -> None:
    database.execute("BEGIN EXCLUSIVE")
    database.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, entry TEXT)")
    for (text,) in database.execute("SELECT entry FROM entries WHERE key = ?", [key]).fetchall():
        entry.update(json.loads(text))


def _save(database: sqlite3.Connection, key: str, entry: Entry) -> None:
    with suppress(sqlite3.Error):
        database.execute("REPLACE INTO entries VALUES (?, ?)", [key, json.dumps(entry)])
        database.commit()
