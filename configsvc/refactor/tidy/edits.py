"""Collect the edits of one step, so that each document is changed once. No comment is lost."""

from collections import defaultdict
from collections.abc import Sequence

from configsvc.documents.entries import Entries, values_in, values_keys
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.yaml.moving import Movable
from configsvc.documents.yaml.positions import Keys
from configsvc.model.definitions import Definition
from configsvc.workspace.draft import Draft


class Edits:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._opened: dict[str, tuple[Movable, dict[str, Keys]]] = {}
        self._removed: dict[str, set[Keys]] = defaultdict(set)
        self._moved: dict[str, set[Keys]] = defaultdict(set)
        self._added: dict[str, dict[Keys, str]] = defaultdict(dict)
        self._comments: dict[str, dict[Keys, list[str]]] = defaultdict(dict)

    def name(self, key: str, definition: Definition) -> str:
        """Return the name under which a variable's definition is written."""
        return self._open(definition.origin.file or "")[1][key][-1]

    def set(self, file: str, keys: Keys, text: str) -> None:
        self._added[file][keys] = text

    def remove(self, key: str, definition: Definition) -> None:
        """Remove a variable's entry from a file of values or a fallback. Its comments stay where they are."""
        file = definition.origin.file or ""
        self._removed[file].add(self._open(file)[1][key])

    def move(self, key: str, definitions: Sequence[Definition], file: str, keys: Keys, subject: Keys) -> None:
        """Replace entries that have the same value with one in `file`. Their comments go above `subject`."""
        comments = self._comments[file].setdefault(subject, [])
        for definition in definitions:
            document, entries = self._open(definition.origin.file or "")
            self._moved[document.file].add(entries[key])
            comments += document.comments(entries[key])
            if definition is definitions[0]:
                self.set(file, keys, document.source(entries[key]))

    def save(self, draft: Draft) -> None:
        for file in {*self._removed, *self._moved, *self._added}:
            document = self._opened.pop(file)[0] if file in self._opened else self._read(file)
            removed, moved = self._removed[file], self._moved[file]
            is_emptied = not (values_keys(file) or self._added[file]) and len(removed | moved) == len(document.data)
            if is_emptied and b"#" not in document.content:
                draft.write(file, b"")
                continue
            document.cut(moved)
            _remove(document, removed)
            document.change(self._added[file])
            document.annotate(self._comments[file])
            draft.write(file, document.content)

    def _read(self, file: str) -> Movable:
        return Movable(file, self._snapshot.contents.get(file, b""))

    def _open(self, file: str) -> tuple[Movable, dict[str, Keys]]:
        if file not in self._opened:
            document = self._read(file)
            self._opened[file] = document, Entries(self._snapshot, document).keys
        return self._opened[file]


def _remove(document: Movable, removed: set[Keys]) -> None:
    """Remove entries, and put their comments above the next entry that stays."""
    if not removed:
        return
    parent, waiting, comments = values_keys(document.file), list[str](), dict[Keys, list[str]]()
    for keys in ((*parent, name) for name in values_in(document)):
        if keys in removed:
            waiting += document.comments(keys)
        else:
            comments[keys], waiting = waiting, []
    document.change(dict.fromkeys(removed))
    present = set(document.comments())
    document.annotate({keys: [c for c in own if c not in present] for keys, own in (comments | {(): waiting}).items()})
    if parent and document.data[parent[0]] == {parent[1]: {}} and not document.comments(parent[:1]):
        document.remove(parent[:1])
