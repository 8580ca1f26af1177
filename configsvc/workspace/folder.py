"""Find a workspace on disk and read its files. A Workspace provides the Documents of a Snapshot."""

import os
from pathlib import Path

from configsvc.documents.contents import TOP_FOLDERS
from configsvc.model import limits
from configsvc.model.problems import Problem, Refusal

_FIRST_READ_BYTES = 16 * limits.KIB


def find(start: Path) -> "Workspace | None":
    """Return the nearest folder, from `start` upwards, that contains `schemas/` and `environments/`."""
    start = start.absolute()
    for folder in (start, *start.parents):
        if all(os.path.isdir(folder / name) for name in TOP_FOLDERS):
            return Workspace(folder)
    return None


def require(start: Path) -> "Workspace":
    if workspace := find(start):
        return workspace
    raise no_workspace()


def no_workspace(alternative: str = "") -> Refusal:
    message = "There is no workspace here: neither this folder nor a parent holds schemas/ and environments/."
    hint = f"Name one with -C DIR, or start one with `ctx init`. {alternative}"
    return Refusal(Problem("no-workspace", message, hint.rstrip()))


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root

    def make_state_folder(self) -> None:
        """Create `.ctx/`, with a .gitignore that keeps it out of git."""
        try:
            (self.root / ".ctx").mkdir(exist_ok=True)
            if not (ignore := self.root / ".ctx" / ".gitignore").exists():
                ignore.write_text("*\n")
        except OSError as failure:
            message = f"The folder .ctx cannot be created: {failure.strerror}."
            raise Refusal(Problem("unwritable", message, "Check that you may write here.")) from None

    def entries(self, folder: str) -> list[str]:
        try:
            with os.scandir(os.path.join(self.root, folder)) as found:
                return [f"{entry.name}/" if entry.is_dir() else entry.name for entry in found]
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as failure:
            raise _unreadable(folder, failure) from None

    def read(self, path: str) -> bytes:
        try:
            with open(os.path.join(self.root, path), "rb") as file:
                # Asking for the whole limit at once would allocate it for every small file.
                start = file.read(_FIRST_READ_BYTES)
                return (
                    start
                    if len(start) < _FIRST_READ_BYTES
                    else start + file.read(limits.DOCUMENT_BYTES + 1 - len(start))
                )
        except OSError as failure:
            raise _unreadable(path, failure) from None


def _unreadable(path: str, failure: OSError) -> Refusal:
    return Refusal(Problem("unreadable", f"This cannot be read: {failure.strerror}.", "Check its permissions.", path))
