"""Change entries of a YAML document, and leave every other byte as it was saved.

A round-trip library would reformat text that it did not change, such as alignment, `~` and `010`. Here only the entry's
own text is replaced. Each change is parsed again, and is refused if it altered anything else.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple, TypeAlias

from configsvc.documents.yaml import parser as nodes
from configsvc.documents.yaml.positions import Entry, Keys, Outline, Span
from configsvc.documents.yaml.writer import Plain, flow, one_line, plain
from configsvc.model.encoding import unicode_encoding
from configsvc.model.problems import Problem, Refusal, refuse_errors

_Values: TypeAlias = "dict[str, str | _Values]"
"""For each key, one line of YAML or the values below it."""
_Removals: TypeAlias = "dict[str, _Removals]"
"""For each key, the removals below it. An empty mapping removes the key itself."""

_INDENT = "  "
_KEY_LINE = re.compile(r"([ \t]+&[\w-]+)?([ \t]+[|>][-+0-9]*)?(?P<comment>[ \t]+#[^\r\n]*)")
_COMMA = re.compile(r"\s*,[ \t]*")
_REST_OF_LINE = re.compile(r"[ \t]*,?[ \t]*(#[^\r\n]*)?(?=[\r\n])")


class Patch(NamedTuple):
    """A replacement for a range of text."""

    start: int
    end: int
    text: str = ""


def patched(text: str, patches: Iterable[Patch]) -> str:
    """Apply patches to a text. Deletions may overlap, and insertions at the same position keep their order."""
    pieces, position = [], 0
    for patch in sorted(patches, key=lambda patch: (patch.start, patch.end)):
        pieces += [text[position : patch.start], patch.text]
        position = max(position, patch.end)
    return "".join([*pieces, text[position:]])


class _Patcher:
    """Computes the smallest patches that set or remove entries, in the document's existing layout.

    In some corners of YAML one entry's text affects another's meaning, so the caller must verify the result.
    """

    def __init__(self, outline: Outline, newline: str) -> None:
        self._outline = outline
        self._text = outline.text
        self._newline = newline

    def setting(self, values: _Values) -> Iterator[Patch]:
        root, end = self._outline.root, self._outline.end
        if root.entries:
            yield from self._set_in(root, values)
            return
        stop = self._outline.next_line(root.end) if self._is_alone(root) else root.end
        yield Patch(root.start, stop)
        before = self._text[: root.start] + self._text[stop:end]
        gap = self._newline if before and not before.endswith(("\r", "\n")) else ""
        yield Patch(end, end, gap + "".join(line + self._newline for line in _as_block(values)))

    def removing(self, removals: _Removals) -> Iterator[Patch]:
        return self._remove_from(self._outline.root, removals)

    def appending(self, items: tuple[Span, ...], in_block: bool, value: str) -> Patch:
        """Add an item to a list that has some. It gets a line of its own if the last item has one."""
        last = items[-1]
        before, at = self._text[self._outline.line_start(last.start) : last.start], self._outline.line_end(last.end)
        if in_block:
            return Patch(at, at, self._newline + before + value)
        rest = _REST_OF_LINE.match(self._text, last.end)
        if before.strip() or not rest:
            return Patch(last.end, last.end, f", {value}")
        comma = "," if rest[0].lstrip().startswith(",") else ""
        return Patch(last.end, at, f"{'' if comma else ','}{rest[0]}{self._newline}{before}{value}{comma}")

    def _is_alone(self, span: Span) -> bool:
        line = self._outline.line_start(span.start), self._outline.line_end(span.end)
        return span.start < span.end and line == (span.start, span.end)

    def _set_in(self, mapping: Span, values: _Values) -> Iterator[Patch]:
        entries = mapping.entries or {}
        for key, value in values.items():
            if key in entries:
                yield from self._set_entry(entries[key], value, mapping.block)
        if added := {key: value for key, value in values.items() if key not in entries}:
            last = next(reversed(entries.values()))
            if mapping.block:
                yield self._lines_after(last, _as_block(added))
            else:
                yield Patch(last.value.end, last.value.end, f", {_as_flow(added)[1:-1]}")

    def _set_entry(self, entry: Entry, value: "str | _Values", in_block: bool) -> Iterator[Patch]:
        if isinstance(value, dict) and entry.value.entries:
            yield from self._set_in(entry.value, value)
        elif isinstance(value, dict) and in_block:
            yield Patch(entry.after_colon, entry.value.end)
            yield self._lines_after(entry, (_INDENT + line for line in _as_block(value)))
        else:
            yield self._replacement(entry, _as_flow(value))

    def _replacement(self, entry: Entry, value: str) -> Patch:
        old = entry.value
        if old.start == old.end:
            return Patch(old.start, old.end, f" {value}" if self._text[old.start - 1] == ":" else f": {value}")
        # The value goes on the key's line, before any comment on that line.
        key_line = _KEY_LINE.match(self._text, entry.after_colon)
        comment = key_line["comment"] if key_line else ""
        if old.start < self._outline.line_end(entry.after_colon):
            return Patch(old.start, old.end, value + comment)
        return Patch(entry.after_colon, old.end, f" {value}{comment}")

    def _lines_after(self, entry: Entry, lines: Iterable[str]) -> Patch:
        indent = " " * (entry.start - self._outline.line_start(entry.start))
        at = self._outline.line_end(entry.value.end)
        return Patch(at, at, "".join(self._newline + indent + line for line in lines))

    def _remove_from(self, mapping: Span, removals: _Removals) -> Iterator[Patch]:
        is_last = True
        for key, entry in reversed((mapping.entries or {}).items()):
            below = removals.get(key)
            if below == {}:
                yield self._removal(entry, mapping.block, is_last)
                continue
            is_last = False
            if below and entry.value.entries:
                yield from self._remove_from(entry.value, below)
                if entry.value.block and all(below.get(name) == {} for name in entry.value.entries):
                    yield Patch(entry.after_colon, entry.after_colon, " {}")  # Otherwise it would read as null.

    def _removal(self, entry: Entry, in_block: bool, is_last: bool) -> Patch:
        outline, end = self._outline, entry.value.end
        before = self._text[outline.line_start(entry.start) : entry.start].rstrip(" \t")
        if in_block or (not before and _REST_OF_LINE.match(self._text, end)):
            return Patch(outline.line_start(entry.start), outline.next_line(end))
        if is_last and before.endswith(","):
            return Patch(outline.line_start(entry.start) + len(before) - 1, outline.past(_COMMA, end))
        return Patch(entry.start, outline.past(_COMMA, end))


def _as_flow(value: "str | _Values") -> str:
    if isinstance(value, str):
        return value
    return "{" + ", ".join(f"{flow(key)}: {_as_flow(item)}" for key, item in value.items()) + "}"


def _as_block(values: _Values) -> Iterator[str]:
    for key, value in values.items():
        if isinstance(value, str):
            yield f"{flow(key)}: {value}"
        else:
            yield f"{flow(key)}:"
            yield from (_INDENT + line for line in _as_block(value))


class _Version:
    """One state of a document. Raises Refusal if it cannot be parsed."""

    def __init__(self, file: str, content: bytes) -> None:
        self.content = content
        self.root, problems = nodes.parse(content, file)
        refuse_errors(problems)
        self.data = plain(self.root)
        self._file = file
        self._encoding = unicode_encoding(content)
        self.text = self._encoding.decode(content)

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.text)

    def first_that_parses_as(self, expected: Plain, *texts: str) -> "_Version":
        """Return the first of these texts that parses as expected, in this version's encoding."""
        for text in texts:
            try:
                version = _Version(self._file, self._encoding.encode(text))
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
    """A YAML document that is being edited."""

    def __init__(self, file: str, content: bytes = b"") -> None:
        """Raises Refusal for a document that cannot be parsed."""
        self.file = file
        self._current = _Version(file, content)
        self._newline = found[0] if (found := re.search("\r\n|\r|\n", self._current.text)) else "\n"

    @property
    def content(self) -> bytes:
        return self._current.content

    @property
    def data(self) -> dict[str, Plain]:
        """Return the document's entries. Raises Refusal if it is not a mapping."""
        if self._current.data is not None and not isinstance(self._current.data, dict):
            message, hint = "Expected the document to be a mapping.", "Write it like `name: value`."
            raise Refusal(Problem("bad-shape", message, hint, self.file, self._current.root.line))
        return self._current.data or {}

    def source(self, keys: Keys) -> str:
        """Return a value as one line for `set`, as it is written if that is valid anywhere. Raises KeyError."""
        node, span = self._current.root, self._current.outline.root
        for key in keys:
            if not isinstance(node, nodes.Mapping):
                raise KeyError(key)
            node = node.entries[key]
            span = span.entries[key].value if span.entries and key in span.entries else Span(0, 0)
        text = self._current.text[span.start : span.end]
        stands_alone = not span.block and len(text.splitlines()) == 1 and not re.search(r"(^|[\s\[{,])[&*]", text)
        is_quoted = not (isinstance(node, nodes.Scalar) and node.plain)
        return text if stands_alone and (is_quoted or text == "~") else one_line(node)

    def set(self, keys: Keys, value: str) -> None:
        """Give an entry this one line of YAML as its value, adding the entry and its parents where they are missing."""
        self.change({keys: value})

    def append(self, key: str, value: str) -> None:
        """Add one line of YAML to the list under a top-level key, and keep the comments of its other items.

        A missing or empty entry becomes a list, and a single value becomes the list's first item.
        """
        version, old = self._current, self.data.get(key) or []
        items = [*(old if isinstance(old, list) else [old]), self._read(value)]
        entry = (version.outline.root.entries or {}).get(key)
        if entry is None or not entry.value.items:
            self.set((key,), flow(items))
            return
        patch = _Patcher(version.outline, self._newline).appending(entry.value.items, entry.value.block, value)
        self._current = version.first_that_parses_as(self.data | {key: items}, patched(version.text, [patch]))

    def remove(self, keys: Keys) -> None:
        """Remove an entry, if it exists, with the comment on its line. Comments above it are kept."""
        self.change({keys: None})

    def change(self, changes: Mapping[Keys, str | None]) -> None:
        """Set many entries in one pass, and remove those whose value is None. No entry may be inside another."""
        version, data = self._current, self.data
        if values := _values(changes):
            data = self._with(data, values)
            patches = _Patcher(version.outline, self._newline).setting(values)
            version = version.first_that_parses_as(data, patched(version.text, patches))
        if removals := _removals(keys for keys, value in changes.items() if value is None):
            text = patched(version.text, _Patcher(version.outline, self._newline).removing(removals))
            without_final_newline = [] if version.text.endswith(("\r", "\n")) else [text.removesuffix(self._newline)]
            version = version.first_that_parses_as(_without(data, removals), *without_final_newline, text)
        self._current = version

    def rewrite(self, change: Callable[[Keys, str], str]) -> None:
        """Replace each scalar value with `change(keys, value)`. Its quotes are kept where possible."""
        text, in_style, requoted = self._current.text, [], []
        for keys, span, old in self._current.outline.root.scalars():
            if (new := change(keys, old)) != old:
                in_style.append(Patch(span.start, span.end, _in_style(text[span.start : span.end], old, new)))
                requoted.append(Patch(span.start, span.end, flow(new)))
        expected = _rewritten(self._current.data, (), change)
        if expected != self._current.data:
            self._current = self._current.first_that_parses_as(
                expected, patched(text, in_style), patched(text, requoted)
            )

    def _with(self, data: Plain, values: _Values) -> dict[str, Plain]:
        mapping = dict(data) if isinstance(data, dict) else {}
        for key, value in values.items():
            mapping[key] = self._read(value) if isinstance(value, str) else self._with(mapping.get(key), value)
        return mapping

    def _read(self, value: str) -> Plain:
        return _Version(self.file, f" {value}".encode()).data


def _values(changes: Mapping[Keys, str | None]) -> _Values:
    values: _Values = {}
    for keys, value in changes.items():
        if value is not None:
            parent = values
            for key in keys[:-1]:
                below = parent.setdefault(key, {})
                assert isinstance(below, dict)
                parent = below
            parent[keys[-1]] = value
    return values


def _removals(paths: Iterable[Keys]) -> _Removals:
    removals: _Removals = {}
    for keys in paths:
        parent = removals
        for key in keys:
            parent = parent.setdefault(key, {})
    return removals


def _without(data: Plain, removals: _Removals) -> Plain:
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
    """Replace only the words that differ, provided that the source has the same words as the value."""
    pieces, old_words, new_words = re.split(r"(\w+)", source), re.findall(r"\w+", old), re.findall(r"\w+", new)
    if pieces[1::2] == old_words and re.split(r"\w+", old) == re.split(r"\w+", new):
        pieces[1::2] = new_words
        return "".join(pieces)
    return source.replace(old, new) if old in source else flow(new)
