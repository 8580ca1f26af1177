"""Convert documents between the store's form, which is the same on every system, and a workspace's encodings."""

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from configsvc.documents.contents import Documents, InMemory, walk
from configsvc.documents.layout import Layout
from configsvc.model import limits
from configsvc.model.encoding import UnicodeEncoding, unicode_encoding
from configsvc.model.problems import Refusal, refuse_errors
from configsvc.model.revisions import content_hash, tree_digest

if TYPE_CHECKING:  # A run needs only the digest.
    from configsvc.workspace.git import Repository

_LINE_END = re.compile("\r\n|\r|\n")


def publishable(documents: Documents, folders: Documents | None = None) -> dict[str, bytes]:
    """Return the documents in UTF-8 with LF line endings.

    The store has no folders, so an empty document is the placeholder for each empty folder in `folders`.
    """
    refuse_errors(Layout(folders or documents).unread_files())
    found = {path: normalised(documents.read(path)) for path in walk(documents)}
    return _with_placeholders(found, documents, folders or documents)


def published_digest(documents: Documents, may_continue: Callable[[], bool] = lambda: True) -> str | None:
    """Return the digest that a revision of these documents has, or None if they cannot be read or it must give up."""
    found = {}
    try:
        for path in walk(documents):
            if not may_continue():
                return None
            found[path] = normalised(documents.read(path))
        found = _with_placeholders(found, documents, documents)
    except Refusal:
        return None
    return tree_digest({path: content_hash(content) for path, content in found.items()})


def _with_placeholders(found: dict[str, bytes], documents: Documents, folders: Documents) -> dict[str, bytes]:
    held = Layout(InMemory(found))
    empty = [name for name in meaningful_folders(folders) if not held.path(name)]
    for folder in (folder for folder in empty if not any(walk(documents, [folder]))):
        if not any(path.startswith(f"{folder}/") for path in found):
            found[f"{folder}.yaml"] = b""
    return found


def documents_in(repository: "Repository", commit: str | None) -> dict[str, bytes] | None:
    """Return a commit's documents as a push would send them, or None if this clone cannot read them."""
    try:
        return publishable(InMemory(repository.documents(commit))) if commit else None
    except Refusal:
        return None


def meaningful_folders(documents: Documents) -> Iterator[str]:
    """Yield the folders that define a customer or an environment, children before their parents."""
    layout = Layout(documents)
    for environment in (f"environments/{name}" for name in layout.listing("environments").folders):
        yield from (f"{environment}/customers/{name}" for name in layout.listing(f"{environment}/customers").folders)
        yield environment


class FileEncodings:
    """Keeps each document's encoding and line endings. A new one gets UTF-8 and its nearest neighbour's endings."""

    def __init__(self, documents: Documents) -> None:
        self._encodings: dict[str, UnicodeEncoding] = {}
        self._line_ends: dict[str, str] = {}
        for path in walk(documents):
            encoding, text = _decoded(documents.read(path))
            self._encodings[path] = encoding
            if found := _LINE_END.search(text or ""):
                for place in _upwards(path):
                    self._line_ends.setdefault(place, found[0])

    def of(self, path: str, content: bytes) -> bytes:
        encoding, text = self._encodings.get(path, UnicodeEncoding()), _decoded(content)[1]
        line_end = next((self._line_ends[place] for place in _upwards(path) if place in self._line_ends), "\n")
        return content if text is None else encoding.encode(_LINE_END.sub(line_end, text))


def normalised(content: bytes) -> bytes:
    """Convert a document to UTF-8 with LF line endings.

    One that cannot be decoded is left for validation to refuse. So is an oversized one, which may be truncated.
    """
    text = _decoded(content)[1] if len(content) <= limits.DOCUMENT_BYTES else None
    return content if text is None else text.replace("\r\n", "\n").replace("\r", "\n").encode()


def _decoded(content: bytes) -> tuple[UnicodeEncoding, str | None]:
    encoding = unicode_encoding(content)
    try:
        return encoding, encoding.decode(content)
    except UnicodeDecodeError:
        return UnicodeEncoding(), None


def _upwards(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:length]) for length in range(len(parts), -1, -1)]
