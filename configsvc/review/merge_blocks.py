"""A document's text as a tree of whole lines that follows its parts, with each comment told from what it annotates."""

import re
from bisect import bisect_right
from itertools import accumulate
from typing import Any, NamedTuple

import yaml

from configsvc.model.spans import Outline, Span
from configsvc.review.merge_parts import Items, Part, Parts

_LINE = re.compile("([^\n\x85\u2028\u2029]*)([\n\x85\u2028\u2029])")
_COMMENT = re.compile(r"[ \t]*#.*")


class Line(NamedTuple):
    code: str
    comment: str = ""
    """With the blanks before it."""
    end: str = "\n"

    def __str__(self) -> str:
        return "".join(self)

    @property
    def indent(self) -> int:
        return len(str(self)) - len(str(self).lstrip(" "))

    def shifted(self, by: int) -> "Line":
        text = self.code or self.comment
        moved = " " * by + text[min(max(-by, 0), self.indent) :] if text else ""
        return self._replace(code=moved) if self.code else self._replace(comment=moved)


class Block(NamedTuple):
    """An entry, a list's item, or the document."""

    part: "Part | None"
    head: list[Line]
    """The line of its key; or all its lines, if it is not laid out as a block of parts."""
    rows: "list[str | Line]"
    """Below the head: the names of its children, and the comments and blank lines among them."""
    children: "dict[str, Block]"

    @property
    def lines(self) -> list[Line]:
        below = ([row] if isinstance(row, Line) else self.children[row].lines for row in self.rows)
        return [*self.head, *(line for lines in below for line in lines)]

    @property
    def indent(self) -> int | None:
        """Of its children."""
        return next((child.head[0].indent for child in self.children.values()), None)

    def shifted_below(self, by: int) -> "Block":
        if not by:
            return self
        children = {
            name: child.shifted_below(by)._replace(head=[line.shifted(by) for line in child.head])
            for name, child in self.children.items()
        }
        return self._replace(rows=[r.shifted(by) if isinstance(r, Line) else r for r in self.rows], children=children)


def split(text: str) -> list[Line]:
    """The text must be YAML with LF line ends. A last line gets the end that it lacks."""
    lines = _LINE.findall(text if text.endswith("\n") or not text else f"{text}\n")
    code_ends = [0] * (len(lines) + 2)
    token: Any
    for token in yaml.scan(text, yaml.CBaseLoader):
        start, end = token.start_mark, token.end_mark
        if (start.line, start.column) != (end.line, end.column):
            for inside in range(start.line, end.line):
                code_ends[inside] = len(lines[inside][0])
            if getattr(token, "style", None) in ("|", ">"):
                code_ends[start.line] = start.column + len(lines[start.line][0][start.column :].split()[0])
            code_ends[end.line] = end.column
    found = []
    for (line, line_end), code_end in zip(lines, code_ends, strict=False):
        comment = _COMMENT.match(line, code_end)
        found.append(Line(line[:code_end], comment[0], line_end) if comment else Line(line, "", line_end))
    return found


def document(text: str, parts: Parts) -> Block:
    lines, root = split(text), Outline(text).root
    if not root.block:
        return Block(parts, lines, [], {}) if root.start < root.end else Block(parts, [], list(lines), {})
    return _Divider(lines).block(parts, root, 0, len(lines), has_key=False)


class _Divider:
    def __init__(self, lines: list[Line]) -> None:
        self._lines = lines
        self._ends = list(accumulate(len(str(line)) for line in lines))

    def block(self, part: "Part | None", span: Span, first: int, stop: int, has_key: bool = True) -> Block:
        if not (isinstance(part, dict) and span.block):
            return Block(part, self._lines[first:stop], [], {})
        if isinstance(part, Items):
            members = [(name, item.start, item) for name, item in zip(part, span.items, strict=False)]
        else:
            members = [(name, entry.start, entry.value) for name, entry in (span.entries or {}).items()]
        position = first + has_key
        block = Block(part, self._lines[first:position], [], {})
        for name, start, value in members:
            begin, end = self._line(start), self._line(max(start, value.end - 1)) + 1
            while isinstance(part, Items) and begin > position and not self._lines[begin].code.lstrip().startswith("-"):
                begin -= 1
            block.rows.extend([*self._lines[position:begin], name])
            block.children[name] = self.block(part.get(name), value, begin, end)
            position = end
        block.rows.extend(self._lines[position:stop])
        return block

    def _line(self, position: int) -> int:
        return min(bisect_right(self._ends, position), len(self._lines) - 1)
