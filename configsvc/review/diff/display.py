"""Format values for review: on one line, with no invisible characters, and so that different values look different."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise
from typing import NamedTuple

from configsvc.model.data import Data, as_json, as_text
from configsvc.model.text import unicode_escapes

NULL = "(null)"

_MAX_WORDS_MATCHED = 100
"""Matching takes cubic time at worst, so longer values are compared only from their two ends."""
_NEEDS_QUOTES = re.compile(
    r"""^($|[ "(\[{]) | [ ]$ | [ ][ ] | -> | \\\|
      | ^(true|false|null|-?\d+(\.\d+)?|\d{4}-\d\d-\d\d(T.*)?)$""",
    re.VERBOSE,
)
_BLANK_YET_PRINTABLE = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\ufe00-\ufe0f\uffa0]")


class Marked(NamedTuple):
    """A formatted value, with the parts marked that differ from the other side."""

    text: str
    cuts: tuple[int, ...] = ()
    """The start and end offsets of each part that differs."""

    @property
    def pieces(self) -> list[tuple[str, bool]]:
        """Split the text into pieces, each with a flag that says whether it differs."""
        spans = enumerate(pairwise((0, *self.cuts, len(self.text))))
        return [(self.text[start:end], at % 2 == 1) for at, (start, end) in spans if start < end]


def visible(text: str) -> str:
    """Replace unprintable and invisible characters with escapes."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else unicode_escapes(c) for c in text)
    return _BLANK_YET_PRINTABLE.sub(lambda found: unicode_escapes(found[0]), text)


def format_value(data: Data) -> str:
    """Format a value. Text is quoted as JSON only if it could be mistaken for another type or hides something."""
    if data is None:
        return NULL
    if isinstance(data, str) and (_NEEDS_QUOTES.search(data) or visible(data) != data):
        return _as_visible_json(data)
    return _as_visible_json(data) if isinstance(data, list | dict) else as_text(data)


def format_pair(old: Data, new: Data) -> tuple[Marked, Marked]:
    """Format two values and mark their differences. Text that differs only in Unicode form is escaped."""
    one, other = format_value(old), format_value(new)
    if one != other and unicodedata.normalize("NFKC", one) == unicodedata.normalize("NFKC", other):
        one, other = (
            "".join(c if c.isascii() else unicode_escapes(c) for c in _as_visible_json(d)) for d in (old, new)
        )
    return marked_pair(one, other)


def marked_pair(old: str, new: str) -> tuple[Marked, Marked]:
    """Mark the words that differ. Nothing is marked if the two texts have no word in common."""
    one, other = (re.findall(r"[^\W_]+|.", text) for text in (old, new))
    runs = [(a, b, size) for a, b, size in _matching_blocks(one, other) if any(map(str.isalnum, one[a : a + size]))]
    if not runs:
        return Marked(old), Marked(new)

    def marked(text: str, words: list[str], shared: list[tuple[int, int]]) -> Marked:
        offsets = [0, *accumulate(map(len, words))]
        return Marked(text, (0, *(offsets[at] for span in shared for at in span), len(text)))

    return marked(old, one, [(a, a + n) for a, _, n in runs]), marked(new, other, [(b, b + n) for _, b, n in runs])


def common_prefix_length(one: Sequence[str], other: Sequence[str]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _matching_blocks(one: list[str], other: list[str]) -> list[tuple[int, int, int]]:
    if max(len(one), len(other)) <= _MAX_WORDS_MATCHED:
        return list(SequenceMatcher(None, one, other, autojunk=False).get_matching_blocks())
    start = common_prefix_length(one, other)
    end = common_prefix_length(one[start:][::-1], other[start:][::-1])
    return [(0, 0, start), (len(one) - end, len(other) - end, end)]


def _as_visible_json(data: Data) -> str:
    # Markdown readers disagree on whether a bar after a backslash ends a table's cell.
    return visible(as_json(data)).replace("\\|", "\\\\u007c")
