"""What is known of a secret that a template makes, without reading any secret: the text around its secret parts."""

from collections.abc import Iterable, Mapping

from configsvc.model import limits
from configsvc.model.data import as_text
from configsvc.model.definitions import Name, Template
from configsvc.model.types import TEXT_TYPES
from configsvc.model.values import Value

Pattern = list[str]
"""Texts, between any two of which anything may stand."""

_ANYTHING = ["", ""]


def patterns(values: Mapping[str, Value], order: Iterable[str]) -> dict[str, Pattern]:
    """By key, for each secret text that is a template. In `order`, each key comes after its inputs."""
    found: dict[str, Pattern] = {}
    for key in order:
        value = values[key]
        source = value.definition.source if value.definition else None
        if value.secret and isinstance(source, Template) and value.variable.type in TEXT_TYPES:
            found[key] = _of_template(source, values, found)
    return found


def _of_template(template: Template, values: Mapping[str, Value], found: Mapping[str, Pattern]) -> Pattern:
    pattern, room = [""], limits.VALUE_BYTES
    for part in template.parts:
        piece = [part] if isinstance(part, str) else _ANYTHING
        if isinstance(part, Name):
            value = values.get(part.key)
            is_plain = value and value.known and not value.secret
            piece = [as_text(value.reveal())] if value and is_plain else found.get(part.key, _ANYTHING)
        if (room := room - len(piece) - sum(map(len, piece))) < 0:
            return _ANYTHING
        pattern[-1:] = [pattern[-1] + piece[0], *piece[1:]]
    return pattern


def fits(text: str, pattern: Pattern) -> bool:
    if len(pattern) == 1:
        return text == pattern[0]
    first, *middle, last = pattern
    position = len(first)
    for piece in middle:
        if (start := text.find(piece, position)) < 0:
            return False
        position = start + len(piece)
    return text.startswith(first) and text[position:].endswith(last)
