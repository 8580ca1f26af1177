"""Create a temporary folder for one run's secrets, readable only by its owner and in memory where possible.

A run holds a lock on its folder, which the system releases however the run ends. A folder that can be locked therefore
belongs to a dead run, even if its process id has been reused. Every run removes such folders when it starts and ends.
"""

import os
import re
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from configsvc.model.problems import Problem, Refusal

_NAME = re.compile("ctx-run-[0-9a-f]{24}")
_SYSTEM_FOLDERS = ("/dev/shm",), ("/tmp", "/var/tmp")
"""The system's temporary folders: first those in memory, then those on disk."""
_ATTEMPTS = 5


@contextmanager
def private_folder(environ: Mapping[str, str]) -> Iterator[Path]:
    parents = _parent_folders(environ)
    _remove_stale_folders(parents)
    folder, lock = _create(parents)
    try:
        yield folder
    finally:
        try:
            remove_folder(folder)
        finally:
            remove_folder(folder)  # A signal may have interrupted the first attempt.
            os.close(lock)
            _remove_stale_folders(parents)  # A child run may have been killed.


def _parent_folders(environ: Mapping[str, str]) -> list[Path]:
    """Return the safe parent folders, best first.

    Paths with whitespace come last, since Java splits JAVA_TOOL_OPTIONS at whitespace.
    """
    memory, disk = ((), ()) if sys.platform == "win32" else _SYSTEM_FOLDERS
    names = [environ.get("XDG_RUNTIME_DIR"), *memory, *map(environ.get, ("TMPDIR", "TEMP", "TMP")), *disk]
    parents = dict.fromkeys(Path(os.path.realpath(name)) for name in names if name and os.path.isabs(name))
    return sorted(filter(_is_safe, parents), key=lambda parent: bool(re.search(r"\s", str(parent))))


def _is_safe(parent: Path) -> bool:
    """Return whether other users are unable to replace a folder inside this one."""
    try:
        found = parent.stat()
    except OSError:
        return False
    if sys.platform == "win32":
        return True
    return found.st_uid in (0, os.geteuid()) and bool(found.st_mode & stat.S_ISVTX or not found.st_mode & 0o022)


def _create(parents: list[Path]) -> tuple[Path, int]:
    for parent in parents:
        for _ in range(_ATTEMPTS):
            folder = parent / f"ctx-run-{os.urandom(12).hex()}"
            try:
                folder.mkdir(0o700)
            except OSError:
                break
            # Another run's cleanup can remove the folder before it is locked.
            if (lock := _lock(folder)) is not None:
                return folder, lock
            remove_folder(folder)
    hint = "Set XDG_RUNTIME_DIR or TMPDIR to a folder that this user owns."
    raise Refusal(Problem("no-private-folder", "There is no safe place for the job's private files.", hint))


def _remove_stale_folders(parents: list[Path]) -> None:
    for parent in parents:
        with suppress(OSError):
            for name in filter(_NAME.fullmatch, os.listdir(parent)):
                if (lock := _lock(parent / name)) is not None:
                    remove_folder(parent / name)
                    os.close(lock)


if sys.platform == "win32":

    def _lock(folder: Path) -> int | None:
        import msvcrt

        with suppress(OSError):
            lock = os.open(f"{folder}.lock", os.O_CREAT | os.O_RDWR | os.O_TEMPORARY)
            with suppress(OSError):
                msvcrt.locking(lock, msvcrt.LK_NBLCK, 1)
                if folder.is_dir():
                    return lock
            os.close(lock)
        return None

else:

    def _lock(folder: Path) -> int | None:
        """Lock the folder and return the descriptor. Return None if it is in use, a link, or another user's."""
        import fcntl

        with suppress(OSError):
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            with suppress(OSError):
                if os.fstat(lock).st_uid == os.geteuid():
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if os.path.samestat(os.fstat(lock), folder.lstat()):
                        return lock
            os.close(lock)
        return None


def remove_folder(folder: Path) -> None:
    """Remove as much of a folder as possible, without following links.

    shutil is not used because it is slow to import and stops at a read-only folder.
    """
    folders = [] if folder.is_symlink() else [folder]
    for found in folders:
        with suppress(OSError):
            found.chmod(0o700)
            for entry in list(os.scandir(found)):
                with suppress(OSError):
                    # A Windows junction looks like a folder, except for its reparse tag.
                    status = entry.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode) and not getattr(status, "st_reparse_tag", 0):
                        folders.append(Path(entry))
                    else:
                        os.unlink(entry)
    for found in reversed(folders):
        with suppress(OSError):
            found.rmdir()
