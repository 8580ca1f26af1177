"""Write merged data as YAML that keeps the comments, order and formatting of both sides.

Each version is split into a tree of whole lines that mirrors its parts, with comments separated from code, and the
trees are merged. Anchors and flow style can make that go wrong, so the result is parsed again and corrected until it
holds exactly the merged data.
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
from configsvc.review.merge.data import Items, Part, Parts, as_yaml, children_of, differences, read, same

_LINE = re.compile("([^\n\x85\u2028\u2029]*)([\n\x85\u2028\u2029])")
_COMMENT = re.compile(r"[ \t]*#.*")


class _Line(NamedTuple):
    code: str
    comment: str = ""
    """The comment, including the whitespace before it."""
    end: str = "\n"

    def __str__(self) -> str:
        return "".join(self)

    @property
    def indent(self) -> int:
        return len(str(self)) - len(str(self).lstrip(" "))

    def shifted(self, by: int) -> "_Line":
        text = self.code or self.comment
        moved = " " * by + text[min(max(-by, 0), self.indent) :] if text else ""
        return self._replace(code=moved) if self.code else self._replace(comment=moved)


class _Block(NamedTuple):
    """The lines of a mapping entry, a list item or the whole document."""

    part: "Part | None"
    head: list[_Line]
    """The line of its key, or all of its lines if it has no children in block style."""
    rows: "list[str | _Line]"
    """What follows the head: the names of the children, and the comments and blank lines between them."""
    children: "dict[str, _Block]"

    @property
    def lines(self) -> list[_Line]:
        nested = ([row] if isinstance(row, _Line) else self.children[row].lines for row in self.rows)
        return [*self.head, *(line for lines in nested for line in lines)]

    @property
    def indent(self) -> int | None:
        """Return the indentation of the children."""
        return next((child.head[0].indent for child in self.children.values()), None)

    def with_children_shifted(self, by: int) -> "_Block":
        if not by:
            return self
        children = {
            name: child.with_children_shifted(by)._replace(head=[line.shifted(by) for line in child.head])
            for name, child in self.children.items()
        }
        return self._replace(rows=[r.shifted(by) if isinstance(r, _Line) else r for r in self.rows], children=children)


_T = TypeVar("_T")
_Row: TypeAlias = str | _Line

_ABSENT = _Block(None, [], [], {})


def _split_lines(text: str) -> list[_Line]:
    """Split YAML with LF line ends into lines of code and comments. A missing final line end is added."""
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
        found.append(_Line(line[:code_end], comment[0], line_end) if comment else _Line(line, "", line_end))
    return found


def _parse_blocks(text: str, parts: Parts) -> _Block:
    lines, root = _split_lines(text), Outline(text).root
    if not root.block:
        return _Block(parts, lines, [], {}) if root.start < root.end else _Block(parts, [], list(lines), {})
    return _BlockBuilder(lines).block(parts, root, 0, len(lines), has_key=False)


class _BlockBuilder:
    def __init__(self, lines: list[_Line]) -> None:
        self._lines = lines
        self._ends = list(accumulate(len(str(line)) for line in lines))

    def block(self, part: "Part | None", span: Span, first: int, stop: int, has_key: bool = True) -> _Block:
        if not (isinstance(part, dict) and span.block):
            return _Block(part, self._lines[first:stop], [], {})
        if isinstance(part, Items):
            members = [(name, item.start, item) for name, item in zip(part, span.items, strict=False)]
        else:
            members = [(name, entry.start, entry.value) for name, entry in (span.entries or {}).items()]
        position = first + has_key
        block = _Block(part, self._lines[first:position], [], {})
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


def write(file: str, merged: Parts, texts: Sequence[str], parts: Sequence[Parts]) -> bytes:
    """Return the merged document. `texts` and `parts` each hold three versions: the base, mine and theirs."""
    base, mine, theirs = map(_parse_blocks, texts, parts)
    combined = "".join(map(str, _merge_lines(merged, base, mine, theirs)))
    if not _pick(*(text.endswith("\n") or not text for text in texts)):
        combined = combined.removesuffix("\n")
    old, ours, other = (_comments(block.lines) for block in (base, mine, theirs))
    comments = [comment for comment in ours | other if comment not in old or (comment in ours and comment in other)]
    for text in (combined, texts[1], texts[2]):
        with suppress(Refusal):
            content = _with_comments(_corrected(file, text.encode(), merged), comments)
            if same(read(file, content), merged):
                return content
    return _with_comments("".join(_plain_yaml(merged)).encode(), comments)


def _pick(base: _T, mine: _T, theirs: _T) -> _T:
    return theirs if mine == base else mine


def _comments(lines: list[_Line]) -> dict[str, None]:
    return dict.fromkeys(line.comment.strip() for line in lines if line.comment)


def _code(block: _Block) -> list[str]:
    return [line.code for line in block.lines if line.code]


def _merge_lines(part: "Part | None", base: _Block, mine: _Block, theirs: _Block) -> list[_Line]:
    for side, other in ((mine, theirs), (theirs, mine)):
        if other.lines in (base.lines, side.lines) and (part is None or same(part, side.part)):
            return side.lines
    if all(side.children or not side.head for side in (mine, theirs)) and _ABSENT not in (mine, theirs):
        return _merge_children(children_of(part), base, mine, theirs)

    def fitness(side: _Block) -> tuple[bool, ...]:
        return side is not _ABSENT, same(part, side.part), _code(side) != _code(base)

    kept, other = (theirs, mine) if fitness(theirs) > fitness(mine) else (mine, theirs)
    return _merge_comments(base.lines, kept.lines, other.lines)


def _merge_children(parts: Parts, *versions: _Block) -> list[_Line]:
    indent = _pick(*(version.indent for version in versions)) or 0
    base, mine, theirs = (v if v.indent is None else v.with_children_shifted(indent - v.indent) for v in versions)
    head = _merge_comments(base.head, mine.head, theirs.head)
    rows = list(_merge_rows(base.rows, mine.rows, theirs.rows))
    for side in (mine, theirs):
        _insert(rows, side.rows, {*side.children} - {*rows})
    lines: list[_Line] = []
    names, placed = set(), _comments([row for row in rows if isinstance(row, _Line)])
    for row in rows:
        if isinstance(row, _Line):
            lines.append(row)
        elif row not in names:
            names.add(row)
            old, ours, other = (version.children.get(row, _ABSENT) for version in (base, mine, theirs))
            if row in parts or row == "<<":
                own = _merge_lines(parts.get(row), old, ours, other)
            else:
                known = _comments(old.lines)
                own = [_Line("", " " * indent + c) for c in _comments(ours.lines + other.lines) if c not in known]
            lines += dropwhile(lambda line: not line.code and line.comment.strip() in placed, own)
    if head and not parts:
        head[-1] = head[-1]._replace(code=head[-1].code + (" []" if isinstance(parts, Items) else " {}"))
    return head + lines


def _merge_rows(base: list[_Row], mine: list[_Row], theirs: list[_Row]) -> Iterator[_Row]:
    """Merge rows. A range that both sides changed gets the additions and the removals of both."""
    for kind, *ranges in Merge3(base, mine, theirs).merge_groups():  # type: ignore[type-var]
        if kind != "conflict":
            yield from ranges[0]
            continue
        old, ours, other = ranges
        removed, added = {*old} - {*other}, {*other} - {*old} - {*ours}
        rows = [row for row in ours if row not in removed]
        if added and _Line("") not in old:
            added.add(_Line(""))
        _insert(rows, list(other), added)
        yield from rows


def _insert(rows: list[_Row], source: list[_Row], wanted: "set[str] | set[_Row]") -> None:
    """Insert each wanted row before the row that follows it in `source`, or else at the end."""
    at, places = len(rows), _first_positions(rows)
    before: list[list[_Row]] = [[] for _ in range(at + 1)]
    for row in reversed(source):
        if row in wanted:
            before[at].append(row)
        elif row != _Line(""):
            at = places.get(row, at)
    rows[:] = [row for at, new in enumerate(before) for row in (*reversed(new), *rows[at : at + 1])]


def _first_positions(items: Sequence[_T]) -> dict[_T, int]:
    return {items[at]: at for at in reversed(range(len(items)))}


def _merge_comments(base: list[_Line], kept: list[_Line], other: list[_Line]) -> list[_Line]:
    """Apply the other side's comment changes to `kept`. A comment that does not fit on its line goes above."""
    lines, above = list(kept), []
    known = _comments(base + kept)
    for line, old, at in zip(other, _counterparts(base, other), _counterparts(kept, other), strict=True):
        before = "" if old is None else base[old].comment.strip()
        is_new = bool(line.comment) and line.comment.strip() not in known
        if at is not None and kept[at].comment.strip() == before and (is_new or not line.comment):
            lines[at] = kept[at]._replace(comment=line.comment)
        elif is_new:
            above.append(_Line("", " " * (kept or other)[0].indent + line.comment.strip()))
    return above + lines


def _counterparts(lines: list[_Line], others: list[_Line]) -> list[int | None]:
    """Return the index in `lines` that corresponds to each of the other lines, or None."""
    places = _first_positions([line.code for line in lines])
    found = [places.get(line.code) if line.code.strip() else None for line in others]
    return [0, *found[1:]] if others and lines and others[0].code and lines[0].code else found


def _corrected(file: str, content: bytes, merged: Parts) -> bytes:
    editable = Editable(file, content)
    wrong = differences(read(file, content), merged)
    editable.change({keys: None if part is None else as_yaml(part) for keys, part in wrong})
    return editable.content


def _with_comments(content: bytes, comments: list[str]) -> bytes:
    """Add the missing comments at the top, where they cannot become part of a block scalar."""
    present = _comments(_split_lines(content.decode()))
    return "".join(f"{comment}\n" for comment in comments if comment not in present).encode() + content


def _plain_yaml(parts: Parts, indent: str = "") -> Iterator[str]:
    """Write the data without any of the original formatting, as a last resort."""
    for key, part in parts.items():
        if isinstance(parts, Items):
            yield f"{indent}- {as_yaml(part)}\n"
        elif isinstance(part, dict) and part and not indent:
            yield f"{flow(key)}:\n"
            yield from _plain_yaml(part, "  ")
        else:
            yield f"{indent}{flow(key)}: {as_yaml(part)}\n"
