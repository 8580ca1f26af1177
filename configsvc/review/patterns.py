"""Compare a text with a value whose secrets have not been read, by the text that its template puts around them."""

from collections.abc import Iterable, Mapping

from configsvc.model import limits
from configsvc.model.data import as_text
from configsvc.model.definitions import Name, Template
from configsvc.model.types import TEXT_TYPES
from configsvc.model.values import Value

Pattern = list[str]
"""The known parts of a value. Any text may come between two parts."""

ANYTHING = ["", ""]


def template_patterns(values: Mapping[str, Value], order: Iterable[str]) -> dict[str, Pattern]:
    """Return the pattern of each secret or unknown text template, by key. In `order`, each key follows its inputs."""
    found: dict[str, Pattern] = {}
    for key in order:
        value = values[key]
        source = value.definition.source if value.definition else None
        if (value.secret or not value.known) and isinstance(source, Template) and value.variable.type in TEXT_TYPES:
            found[key] = _of_template(source, values, found)
    return found


def _of_template(template: Template, values: Mapping[str, Value], found: Mapping[str, Pattern]) -> Pattern:
    pattern, remaining = [""], limits.VALUE_BYTES
    for part in template.parts:
        piece = [part] if isinstance(part, str) else ANYTHING
        if isinstance(part, Name):
            value = values.get(part.key)
            is_plain = value and value.known and not value.secret
            piece = [as_text(value.reveal())] if value and is_plain else found.get(part.key, ANYTHING)
        if (remaining := remaining - len(piece) - sum(map(len, piece))) < 0:
            return ANYTHING
        pattern[-1:] = [pattern[-1] + piece[0], *piece[1:]]
    return pattern


def matches(text: str, pattern: Pattern) -> bool:
    """Return whether the text has the pattern's parts, in their order."""
    if len(pattern) == 1:
        return text == pattern[0]
    first, *middle, last = pattern
    position = len(first)
    for piece in middle:
        if (start := text.find(piece, position)) < 0:
            return False
        position = start + len(piece)
    return text.startswith(first) and text[position:].endswith(last)
