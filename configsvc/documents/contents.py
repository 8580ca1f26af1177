"""The sources of documents: the `Documents` interface, documents in memory, and a stored revision."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from configsvc.model.problems import Problem, Refusal

if TYPE_CHECKING:  # Importing it would slow down every export.
    from configsvc.model.revisions import Tree

EXTENSIONS = (".yaml", ".yml")
TOP_FOLDERS = ("schemas", "environments")
PARTIAL = "environments/_partial.yaml"
"""This file marks a workspace that holds only the part of a project that a token may see."""

Fetch = Callable[[Collection[str]], Mapping[str, bytes]]
"""Takes content hashes, and returns the content of each."""

_MAX_SINGLE_FETCHES = 64


class Documents(Protocol):
    """A read-only tree of files. Paths are relative to the workspace, with forward slashes."""

    def entries(self, folder: str) -> Collection[str]:
        """Return the names in a folder, with a trailing slash for subfolders. A missing folder is empty."""

    def read(self, path: str) -> bytes:
        """Return a file's bytes, or at least one more than the size limit. Raises Refusal if it is unreadable."""


def is_document(name: str) -> bool:
    return name.lower().endswith(EXTENSIONS) and not name.startswith(".")


def walk(documents: Documents, folders: Collection[str] = TOP_FOLDERS, depth: int = 6) -> Iterator[str]:
    """Yield the path of every document. The depth limit, two more than the layout needs, stops a symlink loop."""
    for folder in folders:
        for name in sorted(documents.entries(folder)):
            if is_document(name):
                yield f"{folder}/{name}"
            elif name.endswith("/") and not name.startswith(".") and depth > 1:
                yield from walk(documents, [f"{folder}/{name[:-1]}"], depth - 1)


def check_path(path: str) -> None:
    """Refuse a path that cannot be a document's, or that could leave the workspace on some operating system."""
    parts = path.split("/")
    is_safe = all(part and part.isprintable() and part[0] != "." and not set(part) & set("\\:") for part in parts)
    if not (is_safe and parts[0] in TOP_FOLDERS and 1 < len(parts) <= 5 and is_document(parts[-1]) and len(path) < 500):
        hint = "Documents are YAML files below schemas/ or environments/, with no colon or backslash in their names."
        raise Refusal(Problem("bad-name", "This cannot be the path of a stored document.", hint, path))


class InMemory:
    """Documents in a mapping from paths to contents. A path that ends in a slash is a folder, which may be empty."""

    def __init__(self, contents: Mapping[str, bytes]) -> None:
        self.contents = contents

    def entries(self, folder: str) -> Collection[str]:
        return self._folders.get(folder, ())

    def read(self, path: str) -> bytes:
        return self.contents[path]

    @cached_property
    def _folders(self) -> dict[str, set[str]]:
        folders: dict[str, set[str]] = {}
        for path in self.contents:
            folder, _, name = path.rpartition("/")
            while folder and folder not in folders:
                folders[folder] = {name} - {""}
                folder, _, name = folder.rpartition("/")
                name += "/"
            if folder and name:
                folders[folder].add(name)
        return folders


def contents_of(documents: Documents) -> Mapping[str, bytes]:
    return documents.contents if isinstance(documents, InMemory) else {p: documents.read(p) for p in walk(documents)}


def applied(before: Mapping[str, bytes], changes: Mapping[str, bytes | None]) -> dict[str, bytes]:
    """Return the contents with the changes applied. None deletes a document."""
    after = dict(before)
    for path, content in changes.items():
        if content is None:
            after.pop(path, None)
        else:
            after[path] = content
    return after


def differences(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> dict[str, bytes | None]:
    """Return the changes that turn `before` into `after`."""
    return {path: after.get(path) for path in sorted({path for path, _ in before.items() ^ after.items()})}


def stored_documents(tree: "Tree", fetch: Fetch) -> InMemory:
    """Return a stored revision's documents. Their contents are fetched on first use."""
    return InMemory(_LazyContents(tree, fetch))


class _LazyContents(Mapping[str, bytes]):
    def __init__(self, tree: "Tree", fetch: Fetch) -> None:
        self._tree = tree
        self._fetch = fetch
        self._fetched: dict[str, bytes] = {}

    def __getitem__(self, path: str) -> bytes:
        wanted = self._tree[path]
        if wanted not in self._fetched:
            # One job needs only a few documents. A caller that has read more will probably read them all.
            rest = set(self._tree.values()) - self._fetched.keys() if len(self._fetched) >= _MAX_SINGLE_FETCHES else ()
            self._fetched.update(self._fetch(rest or [wanted]))
        return self._fetched[wanted]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tree)

    def __len__(self) -> int:
        return len(self._tree)
