"""Parse a YAML document into nodes of text that have line numbers.

No types are inferred, except that an unquoted `null`, `~` or empty value is null. The tree is built from the parser's
events, because PyYAML's own composer accepts duplicate keys, cycles and alias bombs.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import yaml

from configsvc.model import limits
from configsvc.model.problems import MERGED_TWICE, BadValue, Problem, Refusal

_QUOTE_HINT = (
    "Put the value in quotes if it holds `: ` or ` #`, or starts with punctuation. "
    "Inside braces or brackets, also quote any text with a comma or `${`."
)


class Scalar(NamedTuple):
    text: str
    line: int
    plain: bool
    """Whether it is written without quotes."""
    has_tight_comment: bool = False
    """Whether a comment follows it that has no space after its `#`, and so may be meant as a part of it."""

    @property
    def null(self) -> bool:
        return self.plain and self.text in ("", "~", "null")


class Sequence(NamedTuple):
    items: list["Node"]
    line: int


class Mapping(NamedTuple):
    entries: dict[str, "Node"]
    line: int
    lines: dict[str, int]
    """The line of each key."""


Node: TypeAlias = Scalar | Sequence | Mapping
_T = TypeVar("_T")


def parse(content: bytes, file: str) -> tuple[Node, list[Problem]]:
    """Return the document's root and its recoverable problems. Raises Refusal if it cannot be parsed."""
    return _parse(content, file, _Builder.document)


def parse_all(content: bytes, file: str) -> tuple[list[Node], list[Problem]]:
    """Return the root of each document in a file that may have several. The limits apply to all of them together."""
    return _parse(content, file, _Builder.documents)


def _parse(content: bytes, file: str, build: Callable[["_Builder"], _T]) -> tuple[_T, list[Problem]]:
    if len(content) > limits.DOCUMENT_BYTES:
        raise Refusal(limits.too_large("The document", limits.DOCUMENT_BYTES).problem._replace(file=file, line=1))
    builder = _Builder(yaml.CBaseLoader(content).get_event, file, _text(content))
    try:
        return build(builder), builder.problems
    except BadValue as failure:
        fatal = failure.problem._replace(line=builder.line)
    except yaml.reader.ReaderError as failure:
        message, hint = "The file is not UTF-8, nor UTF-16 with a byte-order mark.", "Save it with the encoding UTF-8."
        if "control characters" in failure.reason and failure.character:
            message = "The file holds a control character, such as the Ctrl-Z with which Windows' `copy a+b` ends one."
            hint = "Remove it, or write it as an escape in double quotes."
        fatal = Problem("bad-encoding", message, hint, line=content.count(b"\n", 0, failure.position) + 1)
    except yaml.MarkedYAMLError as failure:
        fatal = _syntax_problem(failure)
        if pasted := re.search(rb"(?m)(^ *|:)\xc2\xa0", content):
            line = content.count(b"\n", 0, pasted.start()) + 1
            fatal = fatal._replace(hint=f"Line {line} has a no-break space, as pasted text does: type a plain one.")
    raise Refusal(*builder.problems, fatal._replace(file=file))


def _text(content: bytes) -> str:
    """Return the characters that the parser's marks count."""
    encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8"
    return content.decode(encoding, "replace").removeprefix("\ufeff")


def _syntax_problem(failure: yaml.MarkedYAMLError) -> Problem:
    # The C parser's texts are fixed phrases, which never quote the document.
    reason = " ".join(filter(None, (failure.problem, failure.context)))
    if "nesting depth" in reason:  # The parser looks ahead, and may reach its own limit before we reach ours.
        return limits.too_deep().problem._replace(line=failure.problem_mark.line + 1 if failure.problem_mark else None)
    hint = _QUOTE_HINT
    if "escape" in reason or "hexdecimal" in reason:
        hint = "In double quotes a backslash starts an escape: use single quotes, as in 'C:\\data'."
    elif "cannot start any token" in reason or "tab character" in reason:
        hint = "Indent with spaces, not tabs. Put a value that starts with punctuation in quotes."
    elif "block" in reason or "simple key" in reason:
        hint = "Write each entry as `name: value`, with neighbours indented alike. " + _QUOTE_HINT
    starts_earlier = "flow" in reason or "simple key" in reason or "end of stream" in reason
    mark = failure.context_mark if starts_earlier and failure.context_mark else failure.problem_mark
    return Problem("bad-yaml", f"This is not valid YAML: {reason}.", hint, line=mark.line + 1 if mark else None)


class _Anchored(NamedTuple):
    node: Node
    nodes: int
    characters: int
    height: int


class _Builder:
    def __init__(self, next_event: Callable[[], Any], file: str, text: str) -> None:
        self.problems: list[Problem] = []
        self.line = 1
        self._next = next_event
        self._file = file
        self._text = text
        self._anchors: dict[str, _Anchored] = {}
        self._nodes = 0
        self._characters = 0
        self._deepest = 0

    def document(self) -> Node:
        self._next()
        if isinstance(self._next(), yaml.StreamEndEvent):
            return Scalar("", 1, True)
        root = self._node(self._next(), 0)
        self._next()
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent) and getattr(event, "value", None) != "":
                self.line = event.start_mark.line + 1  # type: ignore[union-attr]
                raise BadValue("bad-yaml", "The file holds a second YAML document.", "Remove the `---` before it.")
        return root

    def documents(self) -> list[Node]:
        roots = []
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent):
                roots.append(self._node(event, 0))
        return roots

    def _node(self, event: Any, depth: int) -> Node:
        line = self.line = event.start_mark.line + 1
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event.anchor, depth)
        if event.tag is not None:
            self._report("yaml-tag", "YAML tags are not used here.", "Put a value that starts with ! in quotes.", line)
        nodes, characters, deepest = self._nodes, self._characters, self._deepest
        self._deepest = depth
        node: Node
        if kind is yaml.ScalarEvent:
            self._count(1, len(event.value), depth)
            node = Scalar(event.value, line, not event.style, self._is_tight_comment(event.end_mark.index))
            if event.anchor and not event.value and node.plain:
                self._report("bad-yaml", "This anchor has no value.", "Put a value that starts with & in quotes.", line)
        else:
            self._count(1, 0, depth + 1)
            node = self._mapping(line, depth + 1) if kind is yaml.MappingStartEvent else self._sequence(line, depth + 1)
        if event.anchor:
            height = self._deepest - depth
            self._anchors[event.anchor] = _Anchored(node, self._nodes - nodes, self._characters - characters, height)
        self._deepest = max(deepest, self._deepest)
        return node

    def _is_tight_comment(self, index: int) -> bool:
        is_space = self._text.startswith((" ", "\t"), index)
        return is_space and bool(re.compile(r"[ \t]+#\S").match(self._text, index))

    def _alias(self, anchor: str, depth: int) -> Node:
        # An anchor is known only once its node is complete, so a cycle ends here too.
        if anchor not in self._anchors:
            message = "This alias does not refer to an anchor that is fully defined before it."
            raise BadValue("bad-yaml", message, "Put a value that starts with * in quotes.")
        node, nodes, characters, height = self._anchors[anchor]
        self._count(nodes, characters, depth + height)
        return node

    def _count(self, nodes: int, characters: int, depth: int) -> None:
        self._nodes += nodes
        self._characters += characters
        if depth > self._deepest:
            self._deepest = depth
            if depth > limits.NESTING:
                raise limits.too_deep()
        if self._nodes > limits.DOCUMENT_NODES:
            message = f"With aliases expanded, the document is over the limit of {limits.DOCUMENT_NODES:,} nodes."
            raise BadValue("limit", message, "Make it smaller, or split it.")
        if self._characters > limits.DOCUMENT_BYTES:
            raise limits.too_large("With aliases expanded, the document", limits.DOCUMENT_BYTES)

    def _sequence(self, line: int, depth: int) -> Sequence:
        items = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.append(self._node(event, depth))
        return Sequence(items, line)

    def _mapping(self, line: int, depth: int) -> Mapping:
        mapping = Mapping({}, line, {})
        merged: list[Node] | None = None
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._node(event, depth)
            value = self._node(self._next(), depth)
            if not isinstance(key, Scalar):
                self._report("bad-yaml", "A key here is not plain text.", _QUOTE_HINT, key.line)
            elif key.plain and key.text == "<<":
                if merged is not None:  # YAML parsers disagree on which of the two wins.
                    warning = MERGED_TWICE, "`<<` is given twice.", "Write `<<: [*first, *second]`."
                    self.problems.append(Problem(*warning, self._file, key.line, warning=True))
                merged = [*(merged or ()), *(value.items if isinstance(value, Sequence) else [value])]
            elif key.text in mapping.entries:
                message = f'The key "{key.text}" is given twice, first on line {mapping.lines[key.text]}.'
                self._report("duplicate-key", message, "Keep one of them.", key.line)
            else:
                mapping.entries[key.text] = value
                mapping.lines[key.text] = key.line
        for source in merged or ():
            self._merge(source, mapping)
        return mapping

    def _merge(self, source: Node, mapping: Mapping) -> None:
        if not isinstance(source, Mapping):
            self._report("bad-yaml", "`<<` merges mappings only.", "Give it an alias of a mapping.", source.line)
            return
        for name, value in source.entries.items():
            mapping.entries.setdefault(name, value)
            mapping.lines.setdefault(name, source.lines[name])

    def _report(self, code: str, message: str, hint: str, line: int) -> None:
        self.problems.append(Problem(code, message, hint, self._file, line))
