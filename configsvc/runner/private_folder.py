"""A folder for one run's secrets: its owner's alone, in memory where the system allows, and gone afterwards.

A run holds a lock on its folder, which the system drops however the run ends. A folder that can be locked is
therefore a dead run's, whatever has become of its process id, and any run removes it as it starts or ends.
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
_SHARED = ("/dev/shm",), ("/tmp", "/var/tmp")
"""The system's places: in memory, and on disk."""
_ATTEMPTS = 5


@contextmanager
def private_folder(environ: Mapping[str, str]) -> Iterator[Path]:
    places = _places(environ)
    _sweep(places)
    folder, lock = _create(places)
    try:
        yield folder
    finally:
        try:
            remove_folder(folder)
        finally:
            remove_folder(folder)  # A signal may have cut the first attempt short.
            os.close(lock)
            _sweep(places)  # A child run may have been killed.


def _places(environ: Mapping[str, str]) -> list[Path]:
    """The best first. Java splits JAVA_TOOL_OPTIONS at whitespace."""
    memory, disk = ((), ()) if sys.platform == "win32" else _SHARED
    names = [environ.get("XDG_RUNTIME_DIR"), *memory, *map(environ.get, ("TMPDIR", "TEMP", "TMP")), *disk]
    places = dict.fromkeys(Path(os.path.realpath(name)) for name in names if name and os.path.isabs(name))
    return sorted(filter(_is_safe, places), key=lambda place: bool(re.search(r"\s", str(place))))


def _is_safe(place: Path) -> bool:
    """Whether no other user can swap a folder in it for one of theirs."""
    try:
        found = place.stat()
    except OSError:
        return False
    if sys.platform == "win32":
        return True
    return found.st_uid in (0, os.geteuid()) and bool(found.st_mode & stat.S_ISVTX or not found.st_mode & 0o022)


def _create(places: list[Path]) -> tuple[Path, int]:
    for place in places:
        for _ in range(_ATTEMPTS):
            folder = place / f"ctx-run-{os.urandom(12).hex()}"
            try:
                folder.mkdir(0o700)
            except OSError:
                break
            # Another run's sweep can take it between these two steps.
            if (lock := _lock(folder)) is not None:
                return folder, lock
            remove_folder(folder)
    hint = "Set XDG_RUNTIME_DIR or TMPDIR to a folder that this user owns."
    raise Refusal(Problem("no-private-folder", "There is no safe place for the job's private files.", hint))


def _sweep(places: list[Path]) -> None:
    for place in places:
        with suppress(OSError):
            for name in filter(_NAME.fullmatch, os.listdir(place)):
                if (lock := _lock(place / name)) is not None:
                    remove_folder(place / name)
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
        """None unless it is a real folder of this user's that no run holds."""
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
    """As much as can be, following no link. shutil is slow to import, and stops at a folder that is read-only."""
    folders = [] if folder.is_symlink() else [folder]
    for found in folders:
        with suppress(OSError):
            found.chmod(0o700)
            for entry in list(os.scandir(found)):
                with suppress(OSError):
                    # A Windows junction passes for a folder, and only its reparse tag tells.
                    status = entry.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode) and not getattr(status, "st_reparse_tag", 0):
                        folders.append(Path(entry))
                    else:
                        os.unlink(entry)
    for found in reversed(folders):
        with suppress(OSError):
            found.rmdir()
