"""Find the position of each part of a YAML document in its text. The text must be one that `parser.parse` accepts."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import yaml

Keys: TypeAlias = tuple[str, ...]
"""The keys that lead from the top of a document to one of its values."""

_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_ANCHOR = re.compile(r"(&[\w-]+[ \t]+)?")
_COLON = re.compile(r"([ \t]*:)?")
_KEEPS_BLANK_LINES = re.compile(r"[|>][0-9]?\+")


class Span(NamedTuple):
    """The range of text of a value, without any anchor before it."""

    start: int
    end: int
    text: str | None = None
    """A scalar's value."""
    entries: "dict[str, Entry] | None" = None
    items: "tuple[Span, ...]" = ()
    block: bool = False
    """Whether it is in block style: a `|` or `>` text, or a collection without brackets."""

    def scalars(self, keys: Keys = ()) -> "Iterator[tuple[Keys, Span, str]]":
        """Yield each scalar value that is not empty. Aliases are skipped."""
        if self.text:
            yield keys, self, self.text
        for item in self.items:
            yield from item.scalars(keys)
        for key, entry in (self.entries or {}).items():
            yield from entry.value.scalars((*keys, key))


class Entry(NamedTuple):
    start: int
    after_colon: int
    value: Span


class Outline:
    """The spans and lines of one document."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._line_starts = [0, *(found.end() for found in _BREAK.finditer(text))]
        self._line_ends = [found.start() for found in _BREAK.finditer(text)]
        self._events = yaml.parse(text, yaml.CBaseLoader)
        first = next((event for event in self._events if isinstance(event, yaml.NodeEvent)), None)
        self.root = self._span(first) if first else Span(0, 0)
        self.end = self._offset(next(self._events).start_mark) if first else len(text)
        """The end of the document: the position of a `...`, or the end of the text."""

    def line_start(self, position: int) -> int:
        return self._line_starts[bisect_right(self._line_starts, position) - 1]

    def line_end(self, position: int) -> int:
        at = bisect_left(self._line_ends, position)
        return self._line_ends[at] if at < len(self._line_ends) else len(self.text)

    def next_line(self, position: int) -> int:
        at = bisect_right(self._line_starts, position)
        return self._line_starts[at] if at < len(self._line_starts) else len(self.text)

    def past(self, pattern: re.Pattern[str], position: int) -> int:
        found = pattern.match(self.text, position)
        return found.end() if found else position

    def _offset(self, mark: Any) -> int:
        line, column = int(mark.line), int(mark.column)
        return self._line_starts[line] + column if line < len(self._line_starts) else len(self.text)

    def _span(self, event: Any) -> Span:
        start, end = self.past(_ANCHOR, self._offset(event.start_mark)), self._offset(event.end_mark)
        if isinstance(event, yaml.AliasEvent):
            return Span(start, end)
        if isinstance(event, yaml.ScalarEvent):
            block = event.style in ("|", ">")
            return Span(start, self._text_end(start, end) if block else end, event.value, block=block)
        block = not event.flow_style
        items, entries = list[Span](), dict[str, Entry]()
        while not isinstance(child := next(self._events), yaml.CollectionEndEvent):
            last = self._span(child)
            if isinstance(event, yaml.SequenceStartEvent):
                items.append(last)
            else:
                entry = entries[last.text or ""] = self._entry(self._offset(child.start_mark), last)
                last = entry.value
        end = last.end if block else self._offset(child.end_mark)
        return Span(start, end, None, entries or None, tuple(items), block)

    def _entry(self, start: int, key: Span) -> Entry:
        after_colon, value = self.past(_COLON, key.end), self._span(next(self._events))
        # The parser puts an empty value wherever it noticed that there is none.
        return Entry(start, after_colon, value if value.start < value.end else Span(after_colon, after_colon))

    def _text_end(self, start: int, end: int) -> int:
        """Return the end of a block text. The parser includes trailing blank lines, but only `+` keeps them."""
        source = self.text[start:end]
        if _KEEPS_BLANK_LINES.match(source):
            return start + len(source.removesuffix("\n").removesuffix("\r"))
        return self.line_end(start + len(source.rstrip(" \r\n")))
