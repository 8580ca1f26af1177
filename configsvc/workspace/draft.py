"""Changes to a workspace, gathered in memory so that they can be checked, then written together or not at all."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from configsvc.model.documents import TOP_FOLDERS, InMemory, walk
from configsvc.model.splice import Editable
from configsvc.workspace.atomic import staged, unwritable
from configsvc.workspace.folder import Workspace


class Draft:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        folders = [f"environments/{name}" for name in workspace.entries("environments") if name.endswith("/")]
        self._before = dict.fromkeys(folders, b"") | {path: workspace.read(path) for path in walk(workspace)}
        self._contents = dict(self._before)
        self._on_disk = dict(self._before)
        """What the folder will hold once the moves are made."""
        self._moves: list[tuple[str, str]] = []

    @property
    def before(self) -> InMemory:
        return InMemory(self._before)

    @property
    def after(self) -> InMemory:
        return InMemory(dict(self._contents))

    @property
    def changed(self) -> list[str]:
        """The documents that saving would write or delete."""
        paths = {*self._on_disk, *self._contents}
        return sorted(path for path in paths if self._on_disk.get(path) != self._contents.get(path))

    @contextmanager
    def edit(self, path: str) -> Iterator[Editable]:
        """A document to change. It need not exist yet."""
        document = Editable(path, self._contents.get(path, b""))
        untouched = document.content
        yield document
        if document.content != untouched or path not in self._contents:
            self.write(path, document.content)

    def write(self, path: str, content: bytes) -> None:
        self._contents[path] = content

    def delete(self, path: str) -> None:
        """A document, or a folder with its documents."""
        self._contents = {p: content for p, content in self._contents.items() if not _is_within(p, path)}

    def move(self, old: str, new: str) -> None:
        """A file, or a folder with all that it holds, documents or not."""
        self._moves.append((old, new))
        self._contents, self._on_disk = (
            {new + p.removeprefix(old) if _is_within(p, old) else p: content for p, content in contents.items()}
            for contents in (self._contents, self._on_disk)
        )

    def save(self) -> None:
        """If any step fails, those before it are undone."""
        root, path = self.workspace.root, ""
        try:
            with ExitStack() as undo:
                for path in TOP_FOLDERS:
                    _make_folder(root / path, undo.callback)
                for path, new in self._moves:
                    (root / path).rename(root / new)
                    undo.callback((root / new).rename, root / path)
                for path in (path for path in self.changed if not path.endswith("/")):
                    _make_folder((root / path).parent, undo.callback)
                    _put(root / path, self._contents.get(path))
                    undo.callback(_put, root / path, self._on_disk.get(path))
                undo.pop_all()
        except OSError as failure:
            raise unwritable(path, failure) from None
        self._drop_empty_folders()

    def _drop_empty_folders(self) -> None:
        """An empty folder would go on saying that its environment or customer exists."""
        after = self.after
        for path in (path for path in self.changed if path not in self._contents):
            for folder, _, _ in os.walk(self.workspace.root / path if path.endswith("/") else "", topdown=False):
                with suppress(OSError):
                    os.rmdir(folder)
            for parent in Path(path).parents[:-3]:
                if not after.entries(parent.as_posix()):
                    with suppress(OSError):
                        (self.workspace.root / parent).rmdir()


@contextmanager
def drafting(workspace: Workspace) -> Iterator[Draft]:
    """A draft that no other ctx command can change the workspace under, where the system can lock a folder."""
    with ExitStack() as held:
        if sys.platform != "win32" and workspace.root.is_dir():
            import fcntl

            descriptor = os.open(workspace.root, os.O_RDONLY)
            held.callback(os.close, descriptor)
            with suppress(OSError):  # Some network file systems lock only what is open for writing.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield Draft(workspace)


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder}/")


def _make_folder(folder: Path, on_failure: Callable[[Callable[[], None]], object]) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent, on_failure)
        folder.mkdir()
        on_failure(folder.rmdir)


def _put(path: Path, content: bytes | None) -> None:
    if content is None:
        path.unlink()
        return
    target = Path(os.path.realpath(path))
    temporary = staged(target, content)
    try:
        if target.exists():
            shutil.copymode(target, temporary)
        else:
            temporary.chmod(target.parent.stat().st_mode & 0o666)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
