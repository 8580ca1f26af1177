"""Which variables, which parts of a value and which descriptions must stay out of the files."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from configsvc.importers.embedded import HOLE, passwords
from configsvc.importers.secret_guess import SECRET_WORD, holds_secret, is_secret_name
from configsvc.importers.writer.estate import Cell, Column, Estate, Owner

_TOKEN = re.compile(r"\$\$|\$\{[^{}]*\}|.", re.DOTALL)
_TOLD = re.compile(rf"({SECRET_WORD}|kennwort|passwort|mot de passe)\W{{1,3}}(is|was|ist|est)\b", re.IGNORECASE)
_PROSE = re.compile(r"[^\W\d_][^\W\dA-Z_]*([ ,.'()/-]+([^\W\d_][^\W\dA-Z_]*|[A-Z]{2,5}))+[.)]?")
_ENGINE_REFERENCE = re.compile(r"\$\{[\w.-]+\}|%%[\w.-]+%%|#\{[\w -]+:[^{}]+\}")
_SHORTEST_TO_RECOGNISE = 4


class Piece(NamedTuple):
    text: str
    is_name: bool
    """It is a template's `${name}`."""
    is_secret: bool


def pieces(cell: Cell, is_secret: bool) -> list[Piece]:
    text = cell.text or ""
    if not cell.value.is_template and (is_secret or not holds_secret(text)):
        return [Piece(text, False, is_secret)] if text else []
    tokens = (
        [token[0] if token == "$$" else token for token in _TOKEN.findall(text)] if cell.value.is_template else text
    )
    shape = "".join(token if len(token) == 1 else HOLE for token in tokens)
    marks = [False] * len(shape)
    for start, end in [(0, len(shape))] if is_secret else passwords(shape):
        marks[start:end] = [True] * (end - start)
    runs = groupby(range(len(shape)), lambda at: (at + 1 if len(tokens[at]) > 1 else 0, marks[at]))
    return [Piece("".join(tokens[at] for at in run), bool(name), secret) for (name, secret), run in runs]


class Secrecy:
    """Marks the secret columns of an estate."""

    def __init__(self, estate: Estate) -> None:
        self._estate = estate
        self._clear: set[str] = set()
        waiting = [(owner, column) for owner in estate.owners for column in owner.columns.values()]
        for _, column in waiting:
            column.secret = column.secret or _is_secret(column)
        while waiting:
            owner, column = waiting.pop()
            for piece in _secret_pieces(column):
                if not piece.is_name:
                    self._clear.add(piece.text)
                    continue
                for holder, source in self._named(owner, piece.text[2:-1].strip()):
                    if not source.secret:
                        source.secret = True
                        waiting.append((holder, source))

    def _named(self, owner: Owner, name: str) -> list[tuple[Owner, Column]]:
        groups = self._estate.groups
        candidates = [(owner, name), *((groups[group], name) for group in owner.uses)]
        if (group := name.partition(".")[0]) in groups:
            candidates.append((groups[group], name.partition(".")[2]))
        return [(holder, holder.columns[bare]) for holder, bare in candidates if bare in holder.columns][:1]

    def may_show(self, text: str, column: Column | None = None) -> bool:
        """Whether a description can be written. Beside a secret, only plain words are trusted."""
        text = text.encode(errors="replace").decode()
        words = {word for part in text.split() for word in (part, part.strip("\"'().,;:"), *re.split("[/:=]", part))}
        if any(len(word) >= _SHORTEST_TO_RECOGNISE and word in self._clear for word in {text, *words}):
            return False
        own = [piece.text for piece in _secret_pieces(column) if not piece.is_name] if column else []
        if any(secret in text for secret in own) or holds_secret(text) or _TOLD.search(text):
            return False
        return not (column and column.secret) or (len(text) < 500 and bool(_PROSE.fullmatch(text)))


def _secret_pieces(column: Column) -> Iterable[Piece]:
    cells = {cell.identity: cell for cell in column.cells}.values()
    return [piece for cell in cells for piece in pieces(cell, column.secret) if piece.is_secret]


def _is_secret(column: Column) -> bool:
    cells = column.cells
    if any(cell.value.is_needed for cell in cells):
        return True
    texts = {cell.text for cell in cells if cell.text and not cell.value.is_template}
    if column.found.raw and texts and all(map(_ENGINE_REFERENCE.fullmatch, texts)):
        return False
    is_switch = column.found.type == "bool" or bool(texts)
    if _is_secret_name(column.found.name) and not (is_switch and {text.lower() for text in texts} <= {"true", "false"}):
        return True
    return any(passwords(text) == [(0, len(text))] for text in texts)


_is_secret_name = lru_cache(maxsize=4096)(is_secret_name)
