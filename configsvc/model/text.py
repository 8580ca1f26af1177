"""Small text helpers that several packages share: warnings about invisible characters, escapes and plurals."""

import re
from collections.abc import Sequence

from configsvc.model.problems import Problem

ZERO_WIDTH = "\u200b\u200e\u200f\u202a\u202b\u202c\u2060\ufeff"
INVISIBLE = f"\u00a0\u2007\u202f{ZERO_WIDTH}"
CURLY_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e"


def pasted_text_warning(text: str) -> Problem | None:
    """Warn about invisible characters or curly quotes that a wiki or word processor put around a value."""
    if mark := next((edge for edge in text[:1] + text[-1:] if edge in INVISIBLE), None):
        message = f"The value starts or ends with the invisible character U+{ord(mark):04X}, as pasted text may."
        return Problem("pasted-text", message, "Remove it unless it is intended.", warning=True)
    if len(text) > 1 and {text[0], text[-1]} <= set(CURLY_QUOTES) and not {text[0], text[-1]} & set(text[1:-1]):
        message = "The value is in curly quotes, as pasted text may be. They do not quote it, but are part of it."
        return Problem("pasted-text", message, "Remove them unless they are intended.", warning=True)
    return None


def whitespace_warning() -> Problem:
    message = "The value starts or ends with white space, which is kept as part of it."
    return Problem("spaces-kept", message, "Remove it unless it is intended.", warning=True)


def unquoted_value_warning(text: str) -> Problem | None:
    """Warn about pasted characters or white space at either end of a value that has no quotes."""
    return pasted_text_warning(text) or (whitespace_warning() if text != text.strip() else None)


def is_garbled(text: str) -> bool:
    """Return whether the text looks like UTF-8 that was read as ISO-8859-1."""
    return re.search("[\xc2-\xf4][\x80-\xbf]", text) is not None


def unicode_escapes(text: str) -> str:
    """Escape each UTF-16 unit as \\uXXXX, which Java, JSON and .NET all understand."""
    digits = text.encode("utf-16-be", "surrogatepass").hex()
    return "".join(f"\\u{digits[start : start + 4]}" for start in range(0, len(digits), 4))


def counted(count: int, noun: str) -> str:
    """Return a count and its noun, in the plural where needed."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], limit: int | None = None) -> str:
    """Join names as in a sentence, with a count in place of those past the limit."""
    if limit and len(names) > limit:
        names = [*names[: limit - 1], f"{len(names) - limit + 1:,} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
