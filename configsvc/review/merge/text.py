"""Write merged data in the words of the two sides: their comments, their order and their spelling.

The lines are woven by their layout, which anchors and braces can defeat. So the result is read back, and corrected
until it holds exactly the merged data.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, dropwhile
from typing import Any, NamedTuple, TypeAlias, TypeVar

import yaml
from merge3 import Merge3

from configsvc.documents.yaml.editing import Editable
from configsvc.documents.yaml.positions import Outline, Span
from configsvc.documents.yaml.writer import flow
from configsvc.model.problems import Refusal
from configsvc.review.merge.data import Items, Part, Parts, below, differences, read, same, spelled

# A document's text as a tree of whole lines that follows its parts, with each comment told from what it annotates.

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


T = TypeVar("T")
Row: TypeAlias = str | Line

_NOTHING = Block(None, [], [], {})


def write(file: str, merged: Parts, texts: Sequence[str], parts: Sequence[Parts]) -> bytes:
    """`texts` and `parts` are the base's, mine and theirs."""
    base, mine, theirs = map(document, texts, parts)
    woven = "".join(map(str, _weave(merged, base, mine, theirs)))
    if not _pick(*(text.endswith("\n") or not text for text in texts)):
        woven = woven.removesuffix("\n")
    old, ours, other = (_comments(block.lines) for block in (base, mine, theirs))
    comments = [comment for comment in ours | other if comment not in old or (comment in ours and comment in other)]
    for text in (woven, texts[1], texts[2]):
        with suppress(Refusal):
            content = _with_comments(_corrected(file, text.encode(), merged), comments)
            if same(read(file, content), merged):
                return content
    return _with_comments("".join(_afresh(merged)).encode(), comments)


def _pick(base: T, mine: T, theirs: T) -> T:
    return theirs if mine == base else mine


def _comments(lines: list[Line]) -> dict[str, None]:
    return dict.fromkeys(line.comment.strip() for line in lines if line.comment)


def _code(block: Block) -> list[str]:
    return [line.code for line in block.lines if line.code]


def _weave(part: "Part | None", base: Block, mine: Block, theirs: Block) -> list[Line]:
    for side, other in ((mine, theirs), (theirs, mine)):
        if other.lines in (base.lines, side.lines) and (part is None or same(part, side.part)):
            return side.lines
    if all(side.children or not side.head for side in (mine, theirs)) and _NOTHING not in (mine, theirs):
        return _weave_block(below(part), base, mine, theirs)

    def fitness(side: Block) -> tuple[bool, ...]:
        return side is not _NOTHING, same(part, side.part), _code(side) != _code(base)

    kept, other = (theirs, mine) if fitness(theirs) > fitness(mine) else (mine, theirs)
    return _graft(base.lines, kept.lines, other.lines)


def _weave_block(parts: Parts, *versions: Block) -> list[Line]:
    indent = _pick(*(version.indent for version in versions)) or 0
    base, mine, theirs = (v if v.indent is None else v.shifted_below(indent - v.indent) for v in versions)
    head = _graft(base.head, mine.head, theirs.head)
    rows = list(_merge_rows(base.rows, mine.rows, theirs.rows))
    for side in (mine, theirs):
        _insert(rows, side.rows, {*side.children} - {*rows})
    lines: list[Line] = []
    names, placed = set(), _comments([row for row in rows if isinstance(row, Line)])
    for row in rows:
        if isinstance(row, Line):
            lines.append(row)
        elif row not in names:
            names.add(row)
            old, ours, other = (version.children.get(row, _NOTHING) for version in (base, mine, theirs))
            if row in parts or row == "<<":
                own = _weave(parts.get(row), old, ours, other)
            else:
                known = _comments(old.lines)
                own = [Line("", " " * indent + c) for c in _comments(ours.lines + other.lines) if c not in known]
            lines += dropwhile(lambda line: not line.code and line.comment.strip() in placed, own)
    if head and not parts:
        head[-1] = head[-1]._replace(code=head[-1].code + (" []" if isinstance(parts, Items) else " {}"))
    return head + lines


def _merge_rows(base: list[Row], mine: list[Row], theirs: list[Row]) -> Iterator[Row]:
    """Where both sides changed one stretch, it gets what either added and loses what either removed."""
    for kind, *stretches in Merge3(base, mine, theirs).merge_groups():  # type: ignore[type-var]
        if kind != "conflict":
            yield from stretches[0]
            continue
        old, ours, other = stretches
        removed, added = {*old} - {*other}, {*other} - {*old} - {*ours}
        rows = [row for row in ours if row not in removed]
        if added and Line("") not in old:
            added.add(Line(""))
        _insert(rows, list(other), added)
        yield from rows


def _insert(rows: list[Row], source: list[Row], wanted: "set[str] | set[Row]") -> None:
    """Each goes before the row that follows it in its source, or else last."""
    at, places = len(rows), _first_places(rows)
    before: list[list[Row]] = [[] for _ in range(at + 1)]
    for row in reversed(source):
        if row in wanted:
            before[at].append(row)
        elif row != Line(""):
            at = places.get(row, at)
    rows[:] = [row for at, new in enumerate(before) for row in (*reversed(new), *rows[at : at + 1])]


def _first_places(items: Sequence[T]) -> dict[T, int]:
    return {items[at]: at for at in reversed(range(len(items)))}


def _graft(base: list[Line], kept: list[Line], other: list[Line]) -> list[Line]:
    """One side's lines with the other's changes to comments. A comment whose place is taken goes above them."""
    lines, above = list(kept), []
    known = _comments(base + kept)
    for line, old, at in zip(other, _counterparts(base, other), _counterparts(kept, other), strict=True):
        before = "" if old is None else base[old].comment.strip()
        is_new = bool(line.comment) and line.comment.strip() not in known
        if at is not None and kept[at].comment.strip() == before and (is_new or not line.comment):
            lines[at] = kept[at]._replace(comment=line.comment)
        elif is_new:
            above.append(Line("", " " * (kept or other)[0].indent + line.comment.strip()))
    return above + lines


def _counterparts(lines: list[Line], others: list[Line]) -> list[int | None]:
    """Where each of the others stands among the lines."""
    places = _first_places([line.code for line in lines])
    found = [places.get(line.code) if line.code.strip() else None for line in others]
    return [0, *found[1:]] if others and lines and others[0].code and lines[0].code else found


def _corrected(file: str, content: bytes, merged: Parts) -> bytes:
    editable = Editable(file, content)
    wrong = differences(read(file, content), merged)
    editable.change({keys: None if part is None else spelled(part) for keys, part in wrong})
    return editable.content


def _with_comments(content: bytes, comments: list[str]) -> bytes:
    """Those that found no place go first, where they cannot become part of a block of text."""
    present = _comments(split(content.decode()))
    return "".join(f"{comment}\n" for comment in comments if comment not in present).encode() + content


def _afresh(parts: Parts, indent: str = "") -> Iterator[str]:
    for key, part in parts.items():
        if isinstance(parts, Items):
            yield f"{indent}- {spelled(part)}\n"
        elif isinstance(part, dict) and part and not indent:
            yield f"{flow(key)}:\n"
            yield from _afresh(part, "  ")
        else:
            yield f"{indent}{flow(key)}: {spelled(part)}\n"
