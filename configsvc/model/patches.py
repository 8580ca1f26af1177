"""The smallest replacements of text that set or remove entries of a YAML document, in the layout that it has.

They are proposals: YAML has corners in which one entry's text bears on another's, so the caller reads the result back.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from configsvc.model.spans import Entry, Outline, Span
from configsvc.model.yaml_text import flow

Values: TypeAlias = "dict[str, str | Values]"
"""For each key, one line of YAML or the values below it."""
Removals: TypeAlias = "dict[str, Removals]"
"""For each key, the removals below it. With none, the key itself goes."""

_INDENT = "  "
_KEY_LINE = re.compile(r"([ \t]+&[\w-]+)?([ \t]+[|>][-+0-9]*)?(?P<comment>[ \t]+#[^\r\n]*)")
_COMMA = re.compile(r"\s*,[ \t]*")
_REST_OF_LINE = re.compile(r"[ \t]*,?[ \t]*(#[^\r\n]*)?(?=[\r\n])")


class Patch(NamedTuple):
    start: int
    end: int
    text: str = ""


def patched(text: str, patches: Iterable[Patch]) -> str:
    """Deletions may overlap. Insertions at one place keep their order."""
    pieces, position = [], 0
    for patch in sorted(patches, key=lambda patch: (patch.start, patch.end)):
        pieces += [text[position : patch.start], patch.text]
        position = max(position, patch.end)
    return "".join([*pieces, text[position:]])


class Patcher:
    def __init__(self, outline: Outline, newline: str) -> None:
        self._outline = outline
        self._text = outline.text
        self._newline = newline

    def setting(self, values: Values) -> Iterator[Patch]:
        root, end = self._outline.root, self._outline.end
        if root.entries:
            yield from self._set_in(root, values)
            return
        stop = self._outline.next_line(root.end) if self._is_alone(root) else root.end
        yield Patch(root.start, stop)
        before = self._text[: root.start] + self._text[stop:end]
        gap = self._newline if before and not before.endswith(("\r", "\n")) else ""
        yield Patch(end, end, gap + "".join(line + self._newline for line in _as_block(values)))

    def removing(self, removals: Removals) -> Iterator[Patch]:
        return self._remove_from(self._outline.root, removals)

    def _is_alone(self, span: Span) -> bool:
        line = self._outline.line_start(span.start), self._outline.line_end(span.end)
        return span.start < span.end and line == (span.start, span.end)

    def _set_in(self, mapping: Span, values: Values) -> Iterator[Patch]:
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

    def _set_entry(self, entry: Entry, value: "str | Values", in_block: bool) -> Iterator[Patch]:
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
        # The value goes on the key's line, before a comment that stands there.
        key_line = _KEY_LINE.match(self._text, entry.after_colon)
        comment = key_line["comment"] if key_line else ""
        if old.start < self._outline.line_end(entry.after_colon):
            return Patch(old.start, old.end, value + comment)
        return Patch(entry.after_colon, old.end, f" {value}{comment}")

    def _lines_after(self, entry: Entry, lines: Iterable[str]) -> Patch:
        indent = " " * (entry.start - self._outline.line_start(entry.start))
        at = self._outline.line_end(entry.value.end)
        return Patch(at, at, "".join(self._newline + indent + line for line in lines))

    def _remove_from(self, mapping: Span, removals: Removals) -> Iterator[Patch]:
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
                    yield Patch(entry.after_colon, entry.after_colon, " {}")  # Else it would read as null.

    def _removal(self, entry: Entry, in_block: bool, is_last: bool) -> Patch:
        outline, end = self._outline, entry.value.end
        before = self._text[outline.line_start(entry.start) : entry.start].rstrip(" \t")
        if in_block or (not before and _REST_OF_LINE.match(self._text, end)):
            return Patch(outline.line_start(entry.start), outline.next_line(end))
        if is_last and before.endswith(","):
            return Patch(outline.line_start(entry.start) + len(before) - 1, outline.past(_COMMA, end))
        return Patch(entry.start, outline.past(_COMMA, end))


def _as_flow(value: "str | Values") -> str:
    if isinstance(value, str):
        return value
    return "{" + ", ".join(f"{flow(key)}: {_as_flow(item)}" for key, item in value.items()) + "}"


def _as_block(values: Values) -> Iterator[str]:
    for key, value in values.items():
        if isinstance(value, str):
            yield f"{flow(key)}: {value}"
        else:
            yield f"{flow(key)}:"
            yield from (_INDENT + line for line in _as_block(value))
