"""Change one entry of a YAML document and leave every other character as it was typed.

A round-trip library would respell what it did not touch: alignment, `~`, `010`. Here the parser says where an
entry stands and only that stretch is replaced. Each change is read back, and refused if anything else moved.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import yaml

from configsvc.model import nodes
from configsvc.model.problems import Problem, Refusal, refuse_errors
from configsvc.model.text import decode
from configsvc.model.yaml_text import Plain, flow, plain

Path = tuple[str, ...]


class _Span(NamedTuple):
    start: int
    end: int
    text: str | None = None
    """A scalar's value."""
    entries: "dict[str, tuple[_Span, _Span]] | None" = None
    """A mapping's keys and values."""
    items: "tuple[_Span, ...]" = ()
    braced: bool = False


class Editable:
    def __init__(self, file: str, content: bytes = b"") -> None:
        """Raises Refusal for a document that cannot be parsed."""
        self.file = file
        self._data = self._read(content)
        self._text = decode(content)
        self._newline = found[0] if (found := re.search("\r\n|\r|\n", self._text)) else "\n"

    @property
    def content(self) -> bytes:
        return self._text.encode()

    @property
    def data(self) -> Plain:
        return self._data

    def source(self, path: Path) -> str:
        """A value as it is written, if it stands alone on one line; else the same value in braces and quotes."""
        span, data = self._root(), self._data
        for key in path:
            assert isinstance(data, dict)
            data = data[key]
            span = span.entries[key][1] if span.entries and key in span.entries else _Span(0, 0)
        text = self._text[span.start : span.end]
        try:
            if text and len(text.splitlines()) == 1 and self._read(f"[{text}]".encode()) == [data]:
                return text
        except Refusal:
            pass  # It holds an alias.
        return flow(data)

    def set(self, path: Path, value: str) -> None:
        """Give an entry this one line of YAML as its value, adding the entry and its parents where they are missing."""
        self.update(path[:-1], {path[-1]: value})

    def update(self, parent: Path, values: dict[str, str]) -> None:
        """`set` for many entries of one mapping, at the cost of one."""
        if not values:
            return
        expected = self._data
        mapping = {key: self._read(f"value: {value}".encode()) for key, value in values.items()}
        expected = _updated(expected, parent, {k: v["value"] for k, v in mapping.items() if isinstance(v, dict)})
        self._commit(self._updates(self._root(), parent, values, None), expected)

    def remove(self, path: Path) -> None:
        """Take an entry out with the comment on its line. Those above it stay."""
        mapping = self._root()
        for key in path[:-1]:
            mapping = (mapping.entries or {}).get(key, (mapping, mapping))[1]
        if not mapping.entries or path[-1] not in mapping.entries:
            raise self._unsafe()
        key_span, value = mapping.entries[path[-1]]
        start, end = key_span.start, value.end
        if not mapping.braced:
            start, end = self._line_start(start), self._line_end(end) + len(self._newline)
        elif after := re.compile(r"\s*,\s*").match(self._text, end):
            end = after.end()
        else:
            start = len(self._text[:start].rstrip().removesuffix(","))
        self._commit([(start, end, "")], _without(self._data, path))

    def rewrite(self, change: Callable[[Path, str], str]) -> None:
        """Pass each scalar value, with the keys that lead to it, through `change`."""
        scalars = _scalars(self._root(), ())
        edits = [(s.start, s.end, flow(new)) for path, s, old in scalars if (new := change(path, old)) != old]
        self._commit(edits, _changed(self._data, (), change))

    def _updates(
        self, span: _Span, parent: Path, values: dict[str, str], key: _Span | None
    ) -> list[tuple[int, int, str]]:
        entries = span.entries or {}
        if parent and parent[0] in entries:
            return self._updates(entries[parent[0]][1], parent[1:], values, entries[parent[0]][0])
        edits = [] if parent else [self._replaced(*entries[k], value) for k, value in values.items() if k in entries]
        added = {name: value for name, value in values.items() if parent or name not in entries}
        return [*edits, *self._added(span, parent, added, key)] if added else edits

    def _replaced(self, key: _Span, old: _Span, value: str) -> tuple[int, int, str]:
        if old.start < old.end and old.start < self._line_end(key.end):
            return old.start, old.end, value
        # The old value is empty or starts on a later line. A comment after the key stays on the key's line.
        comment = re.search(r"\s+#.*", self._text[key.end : self._line_end(key.end)])
        return key.end, old.end, f": {value}{comment[0] if comment and old.start < old.end else ''}"

    def _added(
        self, span: _Span, parent: Path, values: dict[str, str], key: _Span | None
    ) -> list[tuple[int, int, str]]:
        lines = [f"{flow(name)}: {value}" for name, value in values.items()]
        spans = list((span.entries or {}).values())
        for name in reversed(parent):
            nested = [f"{flow(name)}:", *(f"  {line}" for line in lines)]
            lines = [f"{flow(name)}: {{{', '.join(lines)}}}"] if span.braced and spans else nested
        if span.braced and spans:
            return [(spans[-1][1].end, spans[-1][1].end, "".join(f", {line}" for line in lines))]
        if key is None and not spans:
            before = self._text[: span.start] + self._text[span.end :]
            gap = "" if not before or before.endswith(self._newline) else self._newline
            block = gap + "".join(line + self._newline for line in lines)
            return [(span.start, span.end, ""), (len(self._text), len(self._text), block)]
        first = spans[0][0] if spans else key
        assert first is not None
        indent = " " * (first.start - self._line_start(first.start) + (0 if spans else 2))
        at = self._line_end(span.end)
        emptied = [] if spans else [(first.end, span.end, ":")]
        return [*emptied, (at, at, "".join(self._newline + indent + line for line in lines))]

    def _commit(self, edits: list[tuple[int, int, str]], expected: Plain) -> None:
        pieces, position = [], 0
        for start, end, replacement in sorted(edits, key=lambda edit: edit[:2]):
            pieces += [self._text[position:start], replacement]
            position = end
        text = "".join([*pieces, self._text[position:]])
        try:
            data = self._read(text.encode())
        except Refusal as refusal:
            raise (refusal if refusal.problems[0].code == "limit" else self._unsafe()) from None
        if _emptied(data) != _emptied(expected):
            raise self._unsafe()
        self._text, self._data = text, data

    def _unsafe(self) -> Refusal:
        message = "This entry cannot be changed alone: it shares its YAML with others, through an anchor or a merge."
        return Refusal(Problem("cannot-edit", message, "Change the file in an editor.", self.file))

    def _read(self, content: bytes) -> Plain:
        root, problems = nodes.parse(content, self.file)
        refuse_errors(problems)
        return plain(root)

    def _line_start(self, position: int) -> int:
        return max(self._text.rfind("\n", 0, position), self._text.rfind("\r", 0, position)) + 1

    def _line_end(self, position: int) -> int:
        found = re.compile("[\r\n]").search(self._text, position)
        return found.start() if found else len(self._text)

    def _root(self) -> _Span:
        starts = [0, *(found.end() for found in re.finditer("\r\n|[\r\n\x85\u2028\u2029]", self._text))]
        events = yaml.parse(self._text, yaml.CBaseLoader)

        def offset(mark: Any) -> int:
            return starts[mark.line] + int(mark.column) if mark.line < len(starts) else len(self._text)

        def build(event: Any) -> _Span:
            start, end = offset(event.start_mark), offset(event.end_mark)
            if not isinstance(event, yaml.CollectionStartEvent):
                return _Span(start, start + len(self._text[start:end].rstrip()), getattr(event, "value", None))
            children = []
            while not isinstance(last := next(events), yaml.CollectionEndEvent):
                children.append(build(last))
            braced = bool(event.flow_style)
            end = offset(last.end_mark) if braced else children[-1].end
            if isinstance(event, yaml.SequenceStartEvent):
                return _Span(start, end, items=tuple(children))
            pairs = zip(children[::2], children[1::2], strict=True)
            return _Span(start, end, entries={key.text or "": (key, value) for key, value in pairs}, braced=braced)

        first = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
        return build(first) if first else _Span(0, 0)


def _scalars(span: _Span, path: Path) -> Iterator[tuple[Path, _Span, str]]:
    if span.text:
        yield path, span, span.text
    for item in span.items:
        yield from _scalars(item, path)
    for name, (_, value) in (span.entries or {}).items():
        yield from _scalars(value, (*path, name))


def _changed(data: Plain, path: Path, change: Callable[[Path, str], str]) -> Plain:
    if isinstance(data, dict):
        return {key: _changed(item, (*path, key), change) for key, item in data.items()}
    if isinstance(data, list):
        return [_changed(item, path, change) for item in data]
    return data and change(path, data)


def _updated(data: Plain, parent: Path, values: dict[str, Plain]) -> Plain:
    mapping = data if isinstance(data, dict) else {}
    return mapping | ({parent[0]: _updated(mapping.get(parent[0]), parent[1:], values)} if parent else values)


def _without(data: Plain, path: Path) -> Plain:
    assert isinstance(data, dict)
    if len(path) > 1:
        return data | {path[0]: _without(data[path[0]], path[1:])}
    return {key: item for key, item in data.items() if key != path[0]}


def _emptied(data: Plain) -> Plain:
    """A block mapping that has lost its last entry reads as null."""
    return ({key: _emptied(item) for key, item in data.items()} or None) if isinstance(data, dict) else data
