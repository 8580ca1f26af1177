"""Write merged data in the words of the two sides: their comments, their order and their spelling.

The lines are woven by their layout, which anchors and braces can defeat. So the result is read back, and corrected
until it holds exactly the merged data.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import dropwhile
from typing import TypeAlias, TypeVar

from merge3 import Merge3

from configsvc.model.problems import Refusal
from configsvc.model.splice import Editable
from configsvc.model.yaml_text import flow
from configsvc.review.merge_blocks import Block, Line, document, split
from configsvc.review.merge_parts import Items, Part, Parts, below, differences, read, same, spelled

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
