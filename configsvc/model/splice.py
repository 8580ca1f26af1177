"""Change entries of a YAML document and leave every other byte as it was saved.

A round-trip library would respell what it did not touch: alignment, `~`, `010`. Here only an entry's own stretch of
text is replaced. Each change is read back; if anything else moved, it is refused and the document stays as it was.
"""

import codecs
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from configsvc.model import nodes
from configsvc.model.patches import Patch, Patcher, Removals, Values, patched
from configsvc.model.problems import Problem, Refusal, refuse_errors
from configsvc.model.spans import Keys, Outline, Span
from configsvc.model.yaml_text import Plain, flow, one_line, plain

_ENCODINGS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    b"": "utf-8",
}


class _Version:
    """One state of a document. Raises Refusal if it cannot be parsed."""

    def __init__(self, file: str, content: bytes) -> None:
        self.content = content
        self.root, problems = nodes.parse(content, file)
        refuse_errors(problems)
        self.data = plain(self.root)
        self._file = file
        self._mark = next(mark for mark in _ENCODINGS if content.startswith(mark))
        self.text = content.removeprefix(self._mark).decode(_ENCODINGS[self._mark])

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.text)

    def first_meaning(self, expected: Plain, *texts: str) -> "_Version":
        """The first of these texts that reads as expected, in this version's encoding."""
        for text in texts:
            try:
                version = _Version(self._file, self._mark + text.encode(_ENCODINGS[self._mark]))
            except Refusal as refusal:
                if refusal.problems[-1].code == "limit":
                    raise
            else:
                if (version.data or None) == (expected or None):
                    return version
        message = "This change would alter other entries too, or break the YAML."
        hint = (
            "Make it in an editor. The usual causes are an anchor (&), a merge (<<), "
            "and a block of text (| or >) that ends the file without a line break."
        )
        raise Refusal(Problem("cannot-edit", message, hint, self._file))


class Editable:
    def __init__(self, file: str, content: bytes = b"") -> None:
        """Raises Refusal for a document that cannot be parsed."""
        self.file = file
        self._now = _Version(file, content)
        self._newline = found[0] if (found := re.search("\r\n|\r|\n", self._now.text)) else "\n"

    @property
    def content(self) -> bytes:
        return self._now.content

    @property
    def data(self) -> dict[str, Plain]:
        """Raises Refusal if the document holds something other than entries."""
        if self._now.data is not None and not isinstance(self._now.data, dict):
            message, hint = "Expected the document to be a mapping.", "Write it like `name: value`."
            raise Refusal(Problem("bad-shape", message, hint, self.file, self._now.root.line))
        return self._now.data or {}

    def source(self, keys: Keys) -> str:
        """A value as one line that `set` takes, spelled as it is here if that can stand anywhere. Or a KeyError."""
        node, span = self._now.root, self._now.outline.root
        for key in keys:
            if not isinstance(node, nodes.Mapping):
                raise KeyError(key)
            node = node.entries[key]
            span = span.entries[key].value if span.entries and key in span.entries else Span(0, 0)
        text = self._now.text[span.start : span.end]
        stands_alone = not span.block and len(text.splitlines()) == 1 and not re.search(r"(^|[\s\[{,])[&*]", text)
        is_quoted = not (isinstance(node, nodes.Scalar) and node.plain)
        return text if stands_alone and (is_quoted or text == "~") else one_line(node)

    def set(self, keys: Keys, value: str) -> None:
        """Give an entry this one line of YAML as its value, adding the entry and its parents where they are missing."""
        self.change({keys: value})

    def remove(self, keys: Keys) -> None:
        """Take an entry out, if it is there, with the comment on its line. Those above it stay."""
        self.change({keys: None})

    def change(self, changes: Mapping[Keys, str | None]) -> None:
        """`set` many entries, and `remove` those with None, at the cost of one. None may lie inside another."""
        version, data = self._now, self.data
        if values := _values(changes):
            data = self._with(data, values)
            patches = Patcher(version.outline, self._newline).setting(values)
            version = version.first_meaning(data, patched(version.text, patches))
        if removals := _removals(keys for keys, value in changes.items() if value is None):
            text = patched(version.text, Patcher(version.outline, self._newline).removing(removals))
            unended = [] if version.text.endswith(("\r", "\n")) else [text.removesuffix(self._newline)]
            version = version.first_meaning(_without(data, removals), *unended, text)
        self._now = version

    def rewrite(self, change: Callable[[Keys, str], str]) -> None:
        """Pass each scalar value, with the keys that lead to it, through `change`. Its quotes stay if they can."""
        text, in_style, requoted = self._now.text, [], []
        for keys, span, old in self._now.outline.root.scalars():
            if (new := change(keys, old)) != old:
                in_style.append(Patch(span.start, span.end, _in_style(text[span.start : span.end], old, new)))
                requoted.append(Patch(span.start, span.end, flow(new)))
        expected = _rewritten(self._now.data, (), change)
        if expected != self._now.data:
            self._now = self._now.first_meaning(expected, patched(text, in_style), patched(text, requoted))

    def _with(self, data: Plain, values: Values) -> dict[str, Plain]:
        mapping = dict(data) if isinstance(data, dict) else {}
        for key, value in values.items():
            mapping[key] = self._read(value) if isinstance(value, str) else self._with(mapping.get(key), value)
        return mapping

    def _read(self, value: str) -> Plain:
        return _Version(self.file, f" {value}".encode()).data


def _values(changes: Mapping[Keys, str | None]) -> Values:
    values: Values = {}
    for keys, value in changes.items():
        if value is not None:
            parent = values
            for key in keys[:-1]:
                below = parent.setdefault(key, {})
                assert isinstance(below, dict)
                parent = below
            parent[keys[-1]] = value
    return values


def _removals(paths: Iterable[Keys]) -> Removals:
    removals: Removals = {}
    for keys in paths:
        parent = removals
        for key in keys:
            parent = parent.setdefault(key, {})
    return removals


def _without(data: Plain, removals: Removals) -> Plain:
    if not isinstance(data, dict) or not removals:
        return data
    return {key: _without(item, removals.get(key, {})) for key, item in data.items() if removals.get(key) != {}}


def _rewritten(data: Plain, keys: Keys, change: Callable[[Keys, str], str]) -> Plain:
    if isinstance(data, dict):
        return {key: _rewritten(item, (*keys, key), change) for key, item in data.items()}
    if isinstance(data, list):
        return [_rewritten(item, keys, change) for item in data]
    return data and change(keys, data)


def _in_style(source: str, old: str, new: str) -> str:
    """Only the words that differ are replaced, as long as they stand in the source as they do in the value."""
    pieces, old_words, new_words = re.split(r"(\w+)", source), re.findall(r"\w+", old), re.findall(r"\w+", new)
    if pieces[1::2] == old_words and re.split(r"\w+", old) == re.split(r"\w+", new):
        pieces[1::2] = new_words
        return "".join(pieces)
    return source.replace(old, new) if old in source else flow(new)
