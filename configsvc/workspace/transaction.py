"""Change several files in one folder tree, either all of them or none.

Everything that needs disk space is done before the first file is replaced, and undoing needs only renames. Each file is
complete at every moment, but a process that is killed between two renames leaves some old files and some new.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from configsvc.workspace.atomic_write import unwritable, write_temporary
from configsvc.workspace.windows_sharing import retry_if_locked


class _Swap(NamedTuple):
    path: str
    target: Path
    new: Path | None
    """None deletes the target."""
    backup: Path | None


class Transaction:
    """A set of file changes that is applied at the end of its `with` block, or undone if an exception is raised."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._undo = ExitStack()
        self._swaps: list[_Swap] = []
        self._only_copies: set[Path] = set()
        """Backups of files that have been replaced. If one cannot be restored, it must not be deleted."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._undo:
            if failure is None:
                for swap in self._swaps:
                    with _writing(swap.path):
                        self._swap(swap)
                self._undo.pop_all()
                for backup in (swap.backup for swap in self._swaps if swap.backup):
                    _discard(backup)

    def make_folder(self, path: str) -> None:
        with _writing(path):
            self._make(self._root / path)

    def move(self, old: str, new: str) -> None:
        """Move a file or folder. Call this before any `put`, or the staged files would be moved too."""
        with _writing(new):
            self._make((self._root / new).parent)
            (self._root / old).rename(self._root / new)
            self._undo.callback((self._root / new).rename, self._root / old)

    def put(self, path: str, content: bytes | None) -> None:
        """Stage new content for a file, or None to delete it. Permissions are kept, and a link stays a link."""
        with _writing(path):
            target = self._root / path
            if content is None:
                self._swaps.append(_Swap(path, target, None, self._stage(target, b"")))
                return
            self._make(target.parent)
            target = Path(os.path.realpath(target))
            new, backup = self._stage(target, content), None
            if target.exists():
                backup = self._stage(target, b"")
                shutil.copy2(target, backup)
                shutil.copymode(target, new)
            else:
                new.chmod(target.parent.stat().st_mode & 0o666)
            self._swaps.append(_Swap(path, target, new, backup))

    def _make(self, folder: Path) -> None:
        if not folder.is_dir():
            self._make(folder.parent)
            folder.mkdir()
            self._undo.callback(folder.rmdir)

    def _stage(self, target: Path, content: bytes) -> Path:
        temporary = write_temporary(target, content)
        self._undo.callback(self._unstage, temporary)
        return temporary

    def _unstage(self, temporary: Path) -> None:
        if temporary not in self._only_copies:
            _discard(temporary)

    def _swap(self, swap: _Swap) -> None:
        if swap.new:
            retry_if_locked(swap.new.replace, swap.target)
        elif swap.backup:
            retry_if_locked(swap.target.replace, swap.backup)
        if swap.backup:
            self._only_copies.add(swap.backup)
            self._undo.callback(swap.backup.replace, swap.target)
        else:
            self._undo.callback(swap.target.unlink)


@contextmanager
def _writing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        raise unwritable(path, failure) from None


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
