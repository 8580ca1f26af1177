"""Collect a refactoring's edits, so that each document is changed once however many variables it holds."""

from collections import defaultdict

from configsvc.documents.snapshot import Snapshot
from configsvc.documents.yaml.moving import Movable
from configsvc.documents.yaml.positions import Keys
from configsvc.documents.yaml.writer import Plain
from configsvc.model.problems import Refusal

_SECTIONS = (("variables",), ("fallback", "values"))


class ListEdits:
    """The arguments of `Movable.change_items`."""

    def __init__(self) -> None:
        self.replaced: dict[int, Plain] = {}
        self.added: list[str] = []
        self.cut: set[int] = set()


class Edits:
    """The changes to one document or excerpt. `pasted` and `comments` have the new keys, and the others the old."""

    def __init__(self) -> None:
        self.texts: dict[tuple[Keys, str], str] = {}
        """The new text of a scalar, by its keys and its old text."""
        self.values: dict[Keys, str | None] = {}
        self.cut: list[Keys] = []
        self.names: dict[Keys, str] = {}
        self.pasted: dict[Keys, str] = {}
        self.comments: dict[Keys, list[str]] = defaultdict(list)
        self.lists: dict[str, ListEdits] = defaultdict(ListEdits)

    def apply(self, document: Movable) -> None:
        if self.texts:
            document.rewrite(lambda keys, text: self.texts.get((keys, text), text))
        if self.values:
            document.change(self.values)
        if self.cut:
            document.cut(self.cut)
        if self.names:
            document.rename_keys(self.names)
        if self.pasted:
            document.paste(self.pasted)
        for key, edits in self.lists.items():
            document.change_items(key, edits.replaced, edits.added, edits.cut)
        if self.comments:
            document.annotate(self.comments)
        for section in _SECTIONS:
            if any(keys[:-1] == section for keys in self.cut) and data_at(document, section) == {}:
                comments = document.comments(section[:1])
                document.cut([section[:1]])
                document.annotate({(): comments})

    def changed_entries(self, document: Movable) -> list[Keys]:
        """Return the existing entries whose values the edits change or remove."""
        paths = [*(keys[:-1] for keys in (*self.values, *(keys for keys, _ in self.texts))), *self.cut]
        return [keys for keys in paths if keys and data_at(document, keys) is not None]

    def applied_to(self, excerpt: str, file: str) -> str:
        if not (self.texts or self.values or self.cut or self.names):
            return excerpt
        document = Movable.of(excerpt, file)
        self.apply(document)
        return document.text


class Documents:
    """The documents of a Snapshot as they are written, and the edits that are planned for each."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._contents = snapshot.contents
        self._opened: dict[str, Movable] = {}
        self.edits: dict[str, Edits] = defaultdict(Edits)

    def __getitem__(self, path: str) -> Movable:
        if path not in self._opened:
            self._opened[path] = Movable(path, self._contents.get(path, b""))
        return self._opened[path]

    def edited(self, path: str) -> Movable:
        """Apply a document's planned edits, and return it."""
        if path in self.edits:
            edits = self.edits.pop(path)
            try:
                edits.apply(self[path])
            except Refusal:
                document = self._opened[path] = Movable(path, self._contents.get(path, b""))
                document.write_out_aliases(edits.changed_entries(document))
                edits.apply(document)
        return self[path]


def data_at(document: Movable, keys: Keys) -> Plain:
    """Return the data below these keys, or None if there is none."""
    data: Plain = document.data
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data
