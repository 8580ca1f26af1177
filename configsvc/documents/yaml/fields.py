"""Read the options of one YAML mapping, collecting a problem for each that is unknown, empty or of the wrong shape."""

from collections.abc import Collection
from typing import NamedTuple

from configsvc.documents.yaml.parser import Mapping, Node, Scalar, Sequence
from configsvc.model.problems import Problem, Suggester, suggest, unknown
from configsvc.model.types import BOOLEANS

COMMA_HINT = "Inside braces a comma ends a value: put text that holds one in quotes."

_OTHER_WORDS = {
    "optional": ("required", "required: false"),
    "enum": ("choices", "choices: [a, b]"),
    "password": ("string", "secret: true"),
    **dict.fromkeys(("float", "double", "number"), ("decimal", "type: decimal")),
}
"""Terms from other tools, each with our equivalent and an example. The hint applies where ours is valid."""


class Reporter(NamedTuple):
    """Adds problems to a document's list, with their file, line and variable."""

    problems: list[Problem]
    file: str
    variable: str | None = None
    suggester: Suggester | None = None

    def unknown_environment(self, name: str, known: dict[str, str], line: int) -> None:
        self.add((self.suggester.unknown if self.suggester else unknown)("environment", name, known.values()), line)

    def report(self, code: str, message: str, hint: str, line: int) -> None:
        self.add(Problem(code, message, hint), line)

    def add(self, problem: Problem, line: int) -> None:
        self.problems.append(problem._replace(file=self.file, line=line, variable=self.variable))


def is_null(node: Node) -> bool:
    return isinstance(node, Scalar) and node.null


def is_empty(node: Node) -> bool:
    return isinstance(node, Scalar) and node.plain and not node.text


def as_mapping(node: Node | None, what: str, example: str, reporter: Reporter) -> Mapping:
    """Return the node as a mapping. A missing node is an empty one, and so is any other shape, which is reported."""
    if isinstance(node, Mapping):
        return node
    if node is not None and not is_null(node):
        reporter.report("bad-shape", f"Expected {what} to be a mapping.", f"Write it like `{example}`.", node.line)
    return Mapping({}, node.line if node else 1, {})


def _hint(word: str, known: Collection[str]) -> str:
    ours, example = _OTHER_WORDS.get(word, ("", ""))
    return f"Write `{example}`." if ours in known else suggest(word, known)


class Fields:
    """Typed access to the options of a mapping. A getter reports an invalid option and returns None."""

    def __init__(self, mapping: Mapping, known: Collection[str], reporter: Reporter) -> None:
        self.reporter = reporter
        self._mapping = mapping
        self._nodes: dict[str, Node] = {}
        for key, node in mapping.entries.items():
            line = mapping.lines[key]
            if key not in known and is_empty(node):
                # The key may be the tail of a value that YAML split, so it is not shown.
                hint = f"{COMMA_HINT} An option is written `key: value`; the keys are {', '.join(known)}."
                reporter.report("unknown-key", "There is an unknown key with no value.", hint, line)
            elif key not in known:
                reporter.report("unknown-key", f'There is no key "{key}" here.', _hint(key, known), line)
            elif is_empty(node) or (is_null(node) and key != "default"):
                reporter.report("empty-option", f'The option "{key}" has no value.', "Give one, or remove it.", line)
            else:
                self._nodes[key] = node

    def node(self, key: str) -> Node | None:
        return self._nodes.get(key)

    def line(self, key: str) -> int:
        return self._mapping.lines.get(key, self._mapping.line)

    def invalid(self, key: str, message: str, hint: str) -> None:
        self.reporter.report("bad-schema", message, hint, self.line(key))

    def text(self, key: str) -> str | None:
        node = self._nodes.get(key)
        if node is None or isinstance(node, Scalar):
            return node.text if node else None
        self.invalid(key, f'Expected "{key}" to be text.', "Put it in quotes.")
        return None

    def required_text(self, key: str, example: str) -> str | None:
        if key not in self._mapping.entries:
            self.invalid(key, f'"{key}" is missing.', f"Write it like `{example}`.")
        return self.text(key)

    def choice(self, key: str, choices: Collection[str]) -> str | None:
        text = self.text(key)
        if text is None or text in choices:
            return text
        self.invalid(key, f'There is no {key} "{text}".', _hint(text, choices))
        return None

    def flag(self, key: str) -> bool | None:
        text = self.text(key)
        if text is not None and text.lower() not in BOOLEANS:
            self.invalid(key, f'Expected "{key}" to be true or false.', "Write true or false.")
        return None if text is None else BOOLEANS.get(text.lower())

    def count(self, key: str) -> int | None:
        text = self.text(key)
        if text is None or (text.isascii() and text.isdigit() and len(text) < 10):
            return None if text is None else int(text)
        self.invalid(key, f'Expected "{key}" to be a whole number, zero or more.', "Write it in digits.")
        return None

    def items(self, key: str) -> list[Node]:
        """Return a list's items. A single item counts as a list of one."""
        node = self._nodes.get(key)
        if node is None:
            return []
        return node.items if isinstance(node, Sequence) else [node]

    def texts(self, key: str) -> list[str] | None:
        if key not in self._nodes:
            return None
        items = self.items(key)
        texts = [item.text for item in items if isinstance(item, Scalar) and not item.null]
        if not texts or len(texts) < len(items):
            self.invalid(key, f'Expected "{key}" to list one or more plain values.', "Write it like `[a, b]`.")
        return texts

    def environments(self, known: dict[str, str], key: str = "environments") -> tuple[str, ...] | None:
        """Return a list of environments with the case normalized. `known` has the names by casefolded name."""
        names = self.texts(key)
        if names is None:
            return None
        for name in names:
            if name.casefold() not in known:
                self.reporter.unknown_environment(name, known, self.line(key))
        return tuple(known[name.casefold()] for name in names if name.casefold() in known)
