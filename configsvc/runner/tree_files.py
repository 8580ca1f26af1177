"""A tree that reads files reads them as they were when its root started, or not at all.

The root copies as many documents as it can without delaying the job. Any other is refused once it has changed.
"""

import json
import os
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from configsvc.model import limits
from configsvc.model.documents import TOP_FOLDERS, is_document
from configsvc.model.problems import Problem, Refusal
from configsvc.runner.tree import ended, write_whole
from configsvc.workspace.folder import Workspace

MOST_COPIED = 200
_MOST_BYTES = 2 * limits.MIB


class PinnedFiles(Workspace):
    def __init__(self, root: Path, since: int, folders: dict[str, list[str]], documents: dict[str, str]) -> None:
        super().__init__(root)
        self._since = since
        self._folders = folders
        self._documents = documents

    @classmethod
    def copy(cls, workspace: Workspace) -> "PinnedFiles":
        pinned = cls(workspace.root, time.time_ns(), {}, {})
        waiting, room = deque(f"{name}/" for name in TOP_FOLDERS), _MOST_BYTES
        for _ in range(MOST_COPIED):
            if not waiting or room < 0:
                break
            path = waiting.popleft()
            with suppress(Refusal):  # It is reported to whoever needs it.
                if path.endswith("/"):
                    names = pinned._folders[path[:-1]] = workspace.entries(path[:-1])
                    waiting += (path + n for n in names[:MOST_COPIED] if is_document(n) or n.endswith("/"))
                else:
                    pinned._documents[path] = workspace.read(path).decode("latin-1")
                    room -= len(pinned._documents[path])
        return pinned

    @classmethod
    def load(cls, root: Path, file: Path) -> "PinnedFiles":
        try:
            return cls(root, *json.loads(file.read_bytes()))
        except OSError:
            raise ended() from None

    def save(self, file: Path) -> None:
        write_whole(file, [self._since, self._folders, self._documents])

    def entries(self, folder: str) -> list[str]:
        if folder in self._folders:
            return self._folders[folder]
        above, _, name = folder.rpartition("/")
        if above and f"{name}/" not in self.entries(above):
            return []
        found = self._folders[folder] = super().entries(folder)
        self._refuse_changed(folder)
        return found

    def read(self, path: str) -> bytes:
        if path in self._documents:
            return self._documents[path].encode("latin-1")
        content = super().read(path)
        self._refuse_changed(path)
        return content

    def _refuse_changed(self, path: str) -> None:
        try:
            # A time that is still to come is a file server's clock, and no change.
            is_changed = self._since < os.stat(self.root / path).st_ctime_ns <= time.time_ns()
        except OSError:
            is_changed = True
        if is_changed:
            hint = "Start the tree again. One that reads a store keeps its revision whatever changes."
            raise Refusal(Problem("changed-during-run", "This has changed since the job tree started.", hint, path))
