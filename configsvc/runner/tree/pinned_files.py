"""Give every run of a job tree the workspace's files as they were when the root run started.

The root copies the documents that it reads, and as many others as it can without delaying the job. Any other document
is refused if it has changed since then, or if one of its parent folders has been replaced.
"""

import json
import os
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from configsvc.documents.contents import TOP_FOLDERS, is_document
from configsvc.model import limits
from configsvc.model.problems import Problem, Refusal
from configsvc.runner.tree.record import ended, write_json
from configsvc.workspace.folder import Workspace

MAX_COPIED = 200
_MAX_COPIED_BYTES = 2 * limits.MIB


class PinnedFiles(Workspace):
    def __init__(
        self,
        root: Path,
        since: int,
        folders: dict[str, list[str]],
        documents: dict[str, str],
        inodes: dict[str, int | None],
    ) -> None:
        super().__init__(root)
        self._since = since
        self._folders = folders
        self._documents = documents
        self._inodes = inodes
        self._digest_file: Path | None = None

    @classmethod
    def copy(cls, workspace: Workspace) -> "PinnedFiles":
        pinned = cls(workspace.root, time.time_ns(), {}, {}, {})
        waiting, bytes_left = deque(f"{name}/" for name in TOP_FOLDERS), _MAX_COPIED_BYTES
        for _ in range(MAX_COPIED):
            if not waiting or bytes_left < 0:
                break
            path = waiting.popleft()
            with suppress(Refusal):  # The error is reported later, to a run that needs this file.
                if path.endswith("/"):
                    pinned._inodes[path[:-1]] = pinned._inode(path[:-1])
                    names = pinned._folders[path[:-1]] = workspace.entries(path[:-1])
                    waiting += (path + n for n in names[:MAX_COPIED] if is_document(n) or n.endswith("/"))
                else:
                    pinned._documents[path] = workspace.read(path).decode("latin-1")
                    bytes_left -= len(pinned._documents[path])
        return pinned

    @classmethod
    def load(cls, root: Path, file: Path) -> "PinnedFiles":
        try:
            pinned = cls(root, *json.loads(file.read_bytes()))
        except OSError:
            raise ended() from None
        pinned._digest_file = file.with_suffix(".digest")
        return pinned

    def save(self, file: Path) -> None:
        write_json(file, [self._since, self._folders, self._documents, self._inodes])
        self._digest_file = file.with_suffix(".digest")

    def digest(self, compute: Callable[[], str | None]) -> str | None:
        """Return the digest of these documents. The first run of the tree that can compute it does so for all."""
        if self._digest_file:
            with suppress(OSError):
                return str(json.loads(self._digest_file.read_bytes()))
        digest = compute()
        if digest and self._digest_file:
            with suppress(OSError):  # The tree may have ended.
                write_json(self._digest_file, digest)
        return digest

    def entries(self, folder: str) -> list[str]:
        if folder in self._folders:
            return self._folders[folder]
        above, _, name = folder.rpartition("/")
        if above and f"{name}/" not in self.entries(above):
            return []
        inode, found = self._inode(folder), super().entries(folder)
        self._refuse_changed(folder)
        self._inodes[folder], self._folders[folder] = inode, found
        return found

    def read(self, path: str) -> bytes:
        if path in self._documents:
            return self._documents[path].encode("latin-1")
        content = super().read(path)
        self._refuse_changed(path)
        self._documents[path] = content.decode("latin-1")
        return content

    def _inode(self, path: str) -> int | None:
        try:
            return os.stat(self.root / path).st_ino
        except OSError:
            return None

    def _is_changed(self, path: str) -> bool:
        """Return whether a path has changed since the tree started.

        Known folders are compared by inode: a folder renamed into place keeps its files' old times, and a folder's own
        time changes whenever an unrelated file is added or removed.
        """
        if path in self._inodes:
            return self._inode(path) != self._inodes[path]
        try:
            times = [at for stat in (os.stat, os.lstat) for at in _change_times(stat(self.root / path))]
        except OSError:
            return True
        # A time in the future comes from a file server's clock, and is not a change.
        return any(self._since < changed <= time.time_ns() for changed in times)

    def _refuse_changed(self, path: str) -> None:
        if any(map(self._is_changed, accumulate(path.split("/"), "{}/{}".format))):
            hint = "Start the tree again. A tree that reads from a store stays on its revision."
            raise Refusal(Problem("changed-during-run", "This has changed since the job tree started.", hint, path))


def _change_times(status: os.stat_result) -> tuple[int, ...]:
    """Return a file's change times. On Windows, ctime is the creation time, so mtime is needed too."""
    return (status.st_ctime_ns, status.st_mtime_ns) if sys.platform == "win32" else (status.st_ctime_ns,)
