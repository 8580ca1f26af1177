"""Collect changes to a workspace in memory, so that they can be validated and then written together or not at all."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from configsvc.documents.contents import TOP_FOLDERS, InMemory, walk
from configsvc.documents.yaml.editing import Editable
from configsvc.model.problems import Problem, Refusal
from configsvc.workspace.folder import Workspace
from configsvc.workspace.transaction import Transaction


class Draft:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        folders = [f"environments/{name}" for name in workspace.entries("environments") if name.endswith("/")]
        self._before = dict.fromkeys(folders, b"") | {path: workspace.read(path) for path in walk(workspace)}
        self._contents = dict(self._before)
        self._on_disk = dict(self._before)
        """What the workspace will contain once the moves are made."""
        self._moves: list[tuple[str, str]] = []

    @property
    def before(self) -> InMemory:
        return InMemory(self._before)

    @property
    def after(self) -> InMemory:
        return InMemory(dict(self._contents))

    @property
    def changed(self) -> list[str]:
        """Return the paths of the documents that saving would write or delete."""
        paths = {*self._on_disk, *self._contents}
        return sorted(path for path in paths if self._on_disk.get(path) != self._contents.get(path))

    @property
    def moves(self) -> list[tuple[str, str]]:
        """Return the old and new path of each file and folder that saving would move."""
        return list(self._moves)

    @contextmanager
    def edit(self, path: str) -> Iterator[Editable]:
        """Yield a document for editing, and record the result. The document need not exist yet."""
        document = Editable(path, self._contents.get(path, b""))
        yield document
        self.write(path, document.content)

    def write(self, path: str, content: bytes) -> None:
        self._contents[path] = content

    def delete(self, *paths: str) -> None:
        """Delete documents, or folders with the documents in them."""
        documents, folders = set(paths), tuple(f"{path}/" for path in paths if path not in self._contents)
        self._contents = {p: c for p, c in self._contents.items() if p not in documents and not p.startswith(folders)}

    def delete_folder(self, path: str) -> None:
        """Delete a folder, even if it contains no documents."""
        self._on_disk[f"{path}/"] = b""
        self.delete(path)

    def move(self, old: str, new: str) -> None:
        """Move a file, or a folder with everything in it, including files that are not documents."""
        if any(_is_within(path, new) for path in (*self._on_disk, *self._contents)):
            raise Refusal(Problem("exists", f"{new} already exists.", "Choose another name."))
        if any(_is_within(path, old) for path in self._on_disk):
            self._moves.append((old, new))
        self._contents, self._on_disk = (
            {new + p.removeprefix(old) if _is_within(p, old) else p: content for p, content in contents.items()}
            for contents in (self._contents, self._on_disk)
        )

    def move_documents(self, moves: Mapping[str, str]) -> None:
        """Move documents to paths that are free. Unlike `move`, this takes no longer in a larger workspace."""
        for old, new in moves.items():
            if new in self._on_disk or new in self._contents:
                raise Refusal(Problem("exists", f"{new} already exists.", "Choose another name."))
            self._contents[new] = self._contents.pop(old)
            if old in self._on_disk:
                self._moves.append((old, new))
                self._on_disk[new] = self._on_disk.pop(old)

    def save(self, last: Mapping[str, bytes] | None = None) -> None:
        """Write the changes to disk, and undo them all if any step fails. Call this only once.

        The files in `last` are written after all the documents, so even a killed process cannot leave them written
        alone.
        """
        documents = [path for path in self.changed if not path.endswith("/")]
        with Transaction(self.workspace.root) as transaction:
            for folder in TOP_FOLDERS:
                transaction.make_folder(folder)
            for old, new in self._moves:
                transaction.move(old, new)
            self._check_links(documents)
            for path in documents:
                transaction.put(path, self._contents.get(path))
            for path, content in (last or {}).items():
                transaction.put(path, content)
        self._drop_empty_folders()

    def _check_links(self, documents: list[str]) -> None:
        """Refuse a change that would break a link, or that would reach another, unchecked document through one."""
        root = self.workspace.root
        names: dict[str, list[str]] = defaultdict(list)
        real_folder = cache(lambda folder: os.path.realpath(root / folder))
        parents = {path.rpartition("/")[0] for path in self._on_disk} - set(TOP_FOLDERS)
        folders = {part.as_posix() for parent in parents for part in _with_parents(parent)}
        for known in {*folders, *(path.rstrip("/") for path in self._on_disk)}:
            folder, _, name = known.rpartition("/")
            real = os.path.join(real_folder(folder), name)
            if not os.path.exists(real):
                raise _link_refusal(Path(known), "This is a link, and the change would leave it pointing at nothing.")
            names[os.path.realpath(real) if os.path.islink(real) else real].append(known)
        for path in documents:
            is_only_unlinked = path not in self._contents and (root / path).is_symlink()
            for part in _with_parents(path)[1 if is_only_unlinked else 0 :]:
                if others := [name for name in names[os.path.realpath(root / part)] if name != part.as_posix()]:
                    raise _link_refusal(part, f"A link makes this the same as {min(others)}, which would change too.")

    def _drop_empty_folders(self) -> None:
        """Remove folders that became empty, since a folder alone defines an environment or a customer."""
        after, root = self.after, self.workspace.root
        for path in self._on_disk.keys() - self._contents.keys():
            for part in _with_parents(path):
                if f"{part.as_posix()}/" not in self._contents and not after.entries(part.as_posix()):
                    for folder, _, _ in os.walk(root / part, topdown=False):
                        with suppress(OSError):  # The folder contains a file that is not a document.
                            os.rmdir(folder)


@contextmanager
def drafting(workspace: Workspace) -> Iterator[Draft]:
    """Yield a draft, and lock the workspace against other ctx commands if the system can lock a folder."""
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


def _with_parents(path: str) -> list[Path]:
    """Return a path, followed by its parent folders below `schemas` or `environments`."""
    return [Path(path), *Path(path).parents[:-2]]


def _link_refusal(path: Path, message: str) -> Refusal:
    hint = "Replace the link with a copy, or make the change by hand."
    return Refusal(Problem("cannot-edit", message, hint, path.as_posix()))
