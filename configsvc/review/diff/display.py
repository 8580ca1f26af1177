"""Spell values for a reviewer: on one line, with nothing invisible, and so that unlike values look unlike."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise
from typing import NamedTuple

from configsvc.model.data import Data, as_json, as_text
from configsvc.model.text import unicode_escapes

NULL = "(null)"

_MOST_WORDS_MATCHED = 100
"""Matching takes cubic time at worst, so longer values are compared only from their two ends."""
_MISREADABLE = re.compile(
    r"""^($|[ "(\[{]) | [ ]$ | [ ][ ] | -> | \\\|
      | ^(true|false|null|-?\d+(\.\d+)?|\d{4}-\d\d-\d\d(T.*)?)$""",
    re.VERBOSE,
)
_BLANK_YET_PRINTABLE = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\ufe00-\ufe0f\uffa0]")


class Marked(NamedTuple):
    """A spelled value."""

    text: str
    cuts: tuple[int, ...] = ()
    """Where each stretch that differs from the other side's starts and ends."""

    @property
    def pieces(self) -> list[tuple[str, bool]]:
        """Its text in stretches, each with whether it differs."""
        spans = enumerate(pairwise((0, *self.cuts, len(self.text))))
        return [(self.text[start:end], at % 2 == 1) for at, (start, end) in spans if start < end]


def visible(text: str) -> str:
    if not text.isprintable():
        text = "".join(c if c.isprintable() else unicode_escapes(c) for c in text)
    return _BLANK_YET_PRINTABLE.sub(lambda found: unicode_escapes(found[0]), text)


def spelled(data: Data) -> str:
    """Text is bare, unless it could pass for another type or hides something: then it is a JSON string."""
    if data is None:
        return NULL
    if isinstance(data, str) and (_MISREADABLE.search(data) or visible(data) != data):
        return _as_visible_json(data)
    return _as_visible_json(data) if isinstance(data, list | dict) else as_text(data)


def spelled_pair(old: Data, new: Data) -> tuple[Marked, Marked]:
    one, other = spelled(old), spelled(new)
    if one != other and unicodedata.normalize("NFKC", one) == unicodedata.normalize("NFKC", other):
        one, other = (
            "".join(c if c.isascii() else unicode_escapes(c) for c in _as_visible_json(d)) for d in (old, new)
        )
    return marked_pair(one, other)


def marked_pair(old: str, new: str) -> tuple[Marked, Marked]:
    """Whole words are marked, and nothing where the two have no word in common."""
    one, other = (re.findall(r"[^\W_]+|.", text) for text in (old, new))
    runs = [(a, b, size) for a, b, size in _shared_runs(one, other) if any(map(str.isalnum, one[a : a + size]))]
    if not runs:
        return Marked(old), Marked(new)

    def marked(text: str, words: list[str], shared: list[tuple[int, int]]) -> Marked:
        offsets = [0, *accumulate(map(len, words))]
        return Marked(text, (0, *(offsets[at] for span in shared for at in span), len(text)))

    return marked(old, one, [(a, a + n) for a, _, n in runs]), marked(new, other, [(b, b + n) for _, b, n in runs])


def shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _shared_runs(one: list[str], other: list[str]) -> list[tuple[int, int, int]]:
    if max(len(one), len(other)) <= _MOST_WORDS_MATCHED:
        return list(SequenceMatcher(None, one, other, autojunk=False).get_matching_blocks())
    start = shared_start(one, other)
    end = shared_start(one[start:][::-1], other[start:][::-1])
    return [(0, 0, start), (len(one) - end, len(other) - end, end)]


def _as_visible_json(data: Data) -> str:
    # Markdown readers disagree on whether a bar after a backslash ends a table's cell.
    return visible(as_json(data)).replace("\\|", "\\\\u007c")
