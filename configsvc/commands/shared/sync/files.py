"""Documents as the store holds them, which is the same from every system, and as one workspace spells them."""

import codecs
import re
from collections.abc import Iterator

from configsvc.documents.contents import Documents, InMemory, walk
from configsvc.documents.layout import Layout
from configsvc.model import limits
from configsvc.model.problems import Refusal, refuse_errors
from configsvc.workspace.git import Repository

_ENCODINGS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    b"": "utf-8",
}
_LINE_END = re.compile("\r\n|\r|\n")


def publishable(documents: Documents, folders: Documents | None = None) -> dict[str, bytes]:
    """In UTF-8 with LF. The store has no folders, so an empty document stands in for an empty one of `folders`."""
    refuse_errors(Layout(folders or documents).unread_files())
    found = {path: normalised(documents.read(path)) for path in walk(documents)}
    held = Layout(InMemory(found))
    empty = [name for name in meaningful_folders(folders or documents) if not held.path(name)]
    for folder in (folder for folder in empty if not any(walk(documents, [folder]))):
        if not any(path.startswith(f"{folder}/") for path in found):
            found[f"{folder}.yaml"] = b""
    return found


def documents_in(repository: Repository, commit: str | None) -> dict[str, bytes] | None:
    """As a push from there would send them. None if this clone cannot tell."""
    try:
        return publishable(InMemory(repository.documents(commit))) if commit else None
    except Refusal:
        return None


def meaningful_folders(documents: Documents) -> Iterator[str]:
    """Those that make a customer or an environment exist, each before the one that holds it."""
    layout = Layout(documents)
    for environment in (f"environments/{name}" for name in layout.listing("environments").folders):
        yield from (f"{environment}/customers/{name}" for name in layout.listing(f"{environment}/customers").folders)
        yield environment


class Spelling:
    """A document keeps its encoding and line ends. A new one is UTF-8, with the line ends of its nearest neighbour."""

    def __init__(self, documents: Documents) -> None:
        self._marks: dict[str, bytes] = {}
        self._line_ends: dict[str, str] = {}
        for path in walk(documents):
            mark, text = _decoded(documents.read(path))
            self._marks[path] = mark
            if found := _LINE_END.search(text or ""):
                for place in _upwards(path):
                    self._line_ends.setdefault(place, found[0])

    def of(self, path: str, content: bytes) -> bytes:
        mark, text = self._marks.get(path, b""), _decoded(content)[1]
        line_end = next((self._line_ends[place] for place in _upwards(path) if place in self._line_ends), "\n")
        return content if text is None else mark + _LINE_END.sub(line_end, text).encode(_ENCODINGS[mark])


def normalised(content: bytes) -> bytes:
    """What cannot be read stays as it is, for validation to refuse. An oversized document may have been cut short."""
    text = _decoded(content)[1] if len(content) <= limits.DOCUMENT_BYTES else None
    return content if text is None else text.replace("\r\n", "\n").replace("\r", "\n").encode()


def _decoded(content: bytes) -> tuple[bytes, str | None]:
    mark = next(mark for mark in _ENCODINGS if content.startswith(mark))
    try:
        return mark, content.removeprefix(mark).decode(_ENCODINGS[mark])
    except UnicodeDecodeError:
        return b"", None


def _upwards(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:length]) for length in range(len(parts), -1, -1)]
