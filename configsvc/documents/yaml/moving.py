"""Rename the keys of a YAML document, and move entries between documents with their comments and layout.

An excerpt is the text of one entry or list item, unindented, with the comment lines directly above it. It is a valid
document by itself, so it can be edited before it is pasted. As in `editing`, each change is checked by parsing it.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from configsvc.documents.yaml import parser as nodes
from configsvc.documents.yaml.editing import Editable, Patch, patched
from configsvc.documents.yaml.positions import Entry, Keys, Outline, Span
from configsvc.documents.yaml.writer import Plain, flow, one_line, plain
from configsvc.model.problems import Refusal

_COMMENT = re.compile(r"(?<!\S)#[^\r\n]*")
_COMMENT_LINE = re.compile(r"[ \t]*#(?! *yaml-language-server:)")
_END_OF_ITEM = re.compile(r"[ \t]*,?[ \t]*(#[^\r\n]*)?(?=[\r\n]|\Z)")
_DASH = re.compile(r" *-(\s|\Z)")
_PADDING = re.compile(r" {2,}(?=\S)")


class Movable(Editable):
    """A document whose entries can be cut and pasted."""

    @classmethod
    def of(cls, excerpt: str, file: str) -> "Movable":
        """Open an excerpt for editing. Errors name the `file` that it came from."""
        return cls(file, excerpt.encode())

    @property
    def text(self) -> str:
        return self._current.text

    def comments(self, keys: Keys = ()) -> list[str]:
        """Return the comments above and within an entry, or all those of the document."""
        if not keys:
            return _comments(self._outline, self._outline.root, 0, len(self.text))
        entry = self._entry(keys)
        return _comments(self._outline, entry.value, *self._extent(entry.start, entry.value)) if entry else []

    def excerpt(self, keys: Keys) -> str:
        """Return an entry's excerpt. Aliases in it are written out."""
        node, entry = self.node(keys), self._entry(keys)
        if entry and (text := self._standalone(entry.start, entry.value, {keys[-1]: plain(node)})):
            return text
        return _lines([*self.comments(keys), f"{flow(keys[-1])}: {self.source(keys)}"])

    def item_excerpts(self, key: str) -> list[str]:
        """Return an excerpt for each item of a top-level list. Any other value counts as a list of one."""
        node, entry, excerpts = self.node((key,)), self._entry((key,)), []
        spans = entry.value.items if entry else ()
        for at, item in enumerate(node.items if isinstance(node, nodes.Sequence) else [node]):
            text, comments = None, []
            if entry and spans:
                start = self._dash(spans[at]) if entry.value.block else spans[at].start
                text = self._standalone(start, spans[at], [plain(item)])
                comments = _comments(self._outline, spans[at], *self._extent(start, spans[at]))
            excerpts.append(text or _lines([*comments, f"- {one_line(item)}"]))
        return excerpts

    def write_out_aliases(self, paths: Iterable[Keys]) -> None:
        """Replace the aliases that share anything with these entries by their values, so each can change alone."""
        shared = {id(node) for keys in paths for node in _below(self.node(keys))}
        found = [
            keys
            for keys in _with_aliases(self.text, self._outline.root, ())
            if any(id(node) in shared for node in _below(self.node(keys)))
        ]
        comments = {keys: self.comments(keys) for keys in found}
        self.change({keys: one_line(self.node(keys)) for keys in found})
        self.annotate(comments)

    def rename_keys(self, names: Mapping[Keys, str]) -> None:
        """Give entries new keys. Values that are aligned in a column stay so where there is room."""
        patches = []
        for keys, name in names.items():
            if entry := self._entry(keys):
                key, end = f"{flow(name)}:", self._outline.past(_PADDING, entry.after_colon)
                key = f"{key} ".ljust(end - entry.start) if end > entry.after_colon else key
                patches.append(Patch(entry.start, end, key))
        if names:
            self._apply(_renamed(self.data, (), names), patches)

    def cut(self, paths: Collection[Keys]) -> None:
        """Remove entries together with the comments directly above them."""
        entries = filter(None, map(self._entry, paths))
        above = [(self._extent(e.start, e.value)[0], self._outline.line_start(e.start)) for e in entries]
        self._apply(self.data, [Patch(start, end) for start, end in above if start < end])
        self.change(dict.fromkeys(paths))

    def paste(self, excerpts: Mapping[Keys, str]) -> None:
        """Add entries. The key in each excerpt must be the last of its keys."""
        parsed = {keys: Movable.of(text, self.file) for keys, text in excerpts.items()}
        self.change({keys: excerpt.source(keys[-1:]) for keys, excerpt in parsed.items()})
        patches, comments = [], {}
        for keys, text in excerpts.items():
            entry, parent = self._entry(keys), self._entry(keys[:-1])
            if entry and (parent.value if parent else self._outline.root).block:
                start = self._outline.line_start(entry.start)
                indented = self._indented(text, entry.start - start)
                if indented != self.text[start : entry.value.end]:
                    patches.append(Patch(start, entry.value.end, indented))
            else:
                comments[keys] = parsed[keys].comments()
        try:
            self._apply(self.data, patches)
        except Refusal:  # A block of text would take in what follows it, so the values stay on one line.
            comments = {keys: excerpt.comments() for keys, excerpt in parsed.items()}
        self.annotate(comments)

    def annotate(self, comments: Mapping[Keys, Sequence[str]]) -> None:
        """Write comments above entries that lack them, or at the end of the document for the empty keys."""
        patches = []
        for keys, wanted in comments.items():
            present = set(self.comments(keys)) if wanted else set()
            if text := _lines(comment for comment in dict.fromkeys(wanted) if comment not in present):
                entry = self._entry(keys)
                at = self._outline.line_start(entry.start) if entry else len(self.text)
                gap = "" if self.text[at - 1 : at] in "\r\n" else self._newline
                patches.append(Patch(at, at, gap + self._indented(text, self._indent(at)) + self._newline))
        self._apply(self.data, patches)

    def change_items(
        self, key: str, replaced: Mapping[int, Plain], added: Sequence[str] = (), cut: Collection[int] = ()
    ) -> None:
        """Change a top-level list: replace items, append excerpts, and cut items with their comments.

        An item that is replaced by None is removed, and its comments stay.
        """
        old = self.data.get(key)
        items: list[Plain] = old if isinstance(old, list) else [] if old is None else [old]
        kept = [new for at, item in enumerate(items) if at not in cut and (new := replaced.get(at, item)) is not None]
        result = [*kept, *(plain(_only_item(text, self.file)) for text in added)]
        entry, comments = self._entry((key,)), self.comments((key,))
        if cut:
            excerpts = self.item_excerpts(key)
            gone = {comment for at in cut for comment in Movable.of(excerpts[at], self.file).comments()}
            comments = [comment for comment in comments if comment not in gone]
        if not result:
            self.cut([(key,)])
        elif entry and len(kept) == len(items) and not added:
            result_as_written = result if isinstance(old, list) else result[0]
            self._apply(self.data | {key: result_as_written}, self._changes(entry.value, old, result_as_written))
        elif entry and entry.value.block and entry.value.items:
            patches = self._block_list_changes(entry.value, items, replaced, added, cut)
            self._apply(self.data | {key: result}, patches)
        elif not items and self._outline.root.block:
            self.cut([(key,)])
            self.paste({(key,): f"{key}:\n" + re.sub(r"(?m)^(?=.)", "  ", "".join(added))})
        else:
            self.set((key,), flow(result))
            comments += [comment for text in added for comment in Movable.of(text, self.file).comments()]
        present = set(self.comments()) if comments else set()
        self.annotate({(key,): [comment for comment in comments if comment not in present]})

    def _block_list_changes(
        self, span: Span, items: list[Plain], replaced: Mapping[int, Plain], added: Sequence[str], cut: Collection[int]
    ) -> Iterator[Patch]:
        outline = self._outline
        for at, item in enumerate(span.items):
            if at in cut or (at in replaced and replaced[at] is None):
                start = self._extent(self._dash(item), item)[0] if at in cut else outline.line_start(self._dash(item))
                yield Patch(start, outline.next_line(item.end))
            elif at in replaced:
                yield from self._changes(item, items[at], replaced[at])
        end, indent = outline.next_line(span.end), self._indent(self._dash(span.items[0]))
        if added and self.text[end - 1] not in "\r\n":
            yield Patch(end, end, self._newline)
        yield from (Patch(end, end, self._indented(text, indent) + self._newline) for text in added)

    def _changes(self, span: Span, old: Plain, new: Plain) -> Iterator[Patch]:
        """Yield patches for only those parts of a value that differ."""
        if old == new:
            return
        if isinstance(old, dict) and isinstance(new, dict) and span.entries and span.entries.keys() == new.keys():
            for key, entry in span.entries.items():
                yield from self._changes(entry.value, old[key], new[key])
        elif isinstance(old, list) and isinstance(new, list) and len(span.items) == len(new):
            for item, before, after in zip(span.items, old, new, strict=True):
                yield from self._changes(item, before, after)
        elif isinstance(new, list) and new and span.block and span.items:
            separator = self._newline + " " * (span.start - self._outline.line_start(span.start))
            yield Patch(span.start, span.end, separator.join(f"- {flow(item)}" for item in new))
        else:
            yield Patch(span.start, span.end, " " * (span.block and bool(span.items)) + flow(new))

    @property
    def _outline(self) -> Outline:
        return self._current.outline

    def _apply(self, expected: Plain, patches: Iterable[Patch]) -> None:
        text = patched(self.text, patches)
        if text != self.text or expected != self.data:
            self._current = self._current.first_that_parses_as(expected, text)

    def node(self, keys: Keys) -> nodes.Node:
        node = self._current.root
        for key in keys:
            assert isinstance(node, nodes.Mapping)
            node = node.entries[key]
        return node

    def _entry(self, keys: Keys) -> Entry | None:
        """Return an entry's position, or None if it is missing or comes from an alias."""
        entry, span = None, self._outline.root
        for key in keys:
            if (entry := (span.entries or {}).get(key)) is None:
                return None
            span = entry.value
        return entry

    def _dash(self, item: Span) -> int:
        start = self._outline.line_start(item.start)
        while start and not _DASH.match(self.text, start):
            start = self._outline.line_start(start - 1)
        return start + self._indent(start)

    def _indent(self, position: int) -> int:
        line = self.text[self._outline.line_start(position) : self._outline.line_end(position)]
        return len(line) - len(line.lstrip(" "))

    def _extent(self, start: int, value: Span) -> tuple[int, int]:
        """Return the range of an entry or item with its comments. One that shares its first line has none above."""
        outline = self._outline
        first = outline.line_start(start)
        if self.text[first:start].strip():
            return start, value.end
        while first and _COMMENT_LINE.match(self.text, above := outline.line_start(first - 1)):
            if self._indent(above) > self._indent(start):  # It may be the end of a block of text.
                break
            first = above
        return first, outline.past(_END_OF_ITEM, value.end)

    def _standalone(self, start: int, value: Span, expected: Plain) -> str | None:
        """Return the unindented text of an entry or item, if it means the same outside this document."""
        first, end = self._extent(start, value)
        source = self.text[first:end]
        if self.text[value.end : end].lstrip().startswith(",") or re.search(r"(?<![^\s\[{,])[&*][\w-]", source):
            return None
        margin = re.compile(f"^ {{0,{self._indent(start)}}}")
        text = _lines(margin.sub("", line) for line in re.split("\r\n|[\r\n]", source))
        with suppress(Refusal):
            if plain(nodes.parse(text.encode(), self.file)[0]) == expected:
                return text
        return None

    def _indented(self, excerpt: str, indent: int) -> str:
        return self._newline.join(line and " " * indent + line for line in excerpt.removesuffix("\n").split("\n"))


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _below(node: nodes.Node) -> Iterator[nodes.Node]:
    """Yield a node and all those inside it. An alias is the same object as its anchor."""
    yield node
    if not isinstance(node, nodes.Scalar):
        for child in node.items if isinstance(node, nodes.Sequence) else node.entries.values():
            yield from _below(child)


def _with_aliases(text: str, mapping: Span, parent: Keys) -> Iterator[Keys]:
    """Yield the keys of the entries whose value is an alias, or merges one."""
    for key, (_, _, value) in (mapping.entries or {}).items():
        if key == "<<":
            continue
        if text.startswith("*", value.start, value.end) or "<<" in (value.entries or ()):
            yield (*parent, key)
        else:
            yield from _with_aliases(text, value, (*parent, key))


def _only_item(excerpt: str, file: str) -> nodes.Node:
    root = nodes.parse(excerpt.encode(), file)[0]
    assert isinstance(root, nodes.Sequence)
    return root.items[0]


def _comments(outline: Outline, value: Span, start: int, end: int) -> list[str]:
    """Return the comments in a range of text. A `#` inside one of the value's scalars starts none."""
    if outline.text.find("#", start, end) < 0:
        return []
    scalars = [
        Patch((outline.line_end(span.start) if span.block else span.start) - start, span.end - start, "x"[span.block :])
        for _, span, _ in value.scalars()
    ]
    return [comment.rstrip() for comment in _COMMENT.findall(patched(outline.text[start:end], scalars))]


def _renamed(data: Plain, keys: Keys, names: Mapping[Keys, str]) -> Plain:
    if not isinstance(data, dict):
        return data
    return {names.get((*keys, key), key): _renamed(item, (*keys, key), names) for key, item in data.items()}
