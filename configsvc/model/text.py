"""Plain text: the one place where the bytes of a user's file become text, and the spellings that all rooms share."""

import codecs
import re
from typing import NamedTuple

from configsvc.model.problems import Problem

_ZERO_WIDTH = "\u200b\u200e\u200f\u202a\u202b\u202c\u2060\ufeff"
INVISIBLE = f"\u00a0\u2007\u202f{_ZERO_WIDTH}"
CURLY_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e"

# Latin-1 takes the five bytes that the code page lacks, so the library never goes on to guess.
_ASSUMED = ("cp1252", "latin-1")
_EMPTY_FILES = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Decoded(NamedTuple):
    text: str
    warning: Problem | None = None
    """That its code page is only assumed."""


def _decoded(data: bytes, code_page: str | None) -> Decoded:
    if data.isascii():  # The library takes as long to import as an export takes to run.
        return Decoded(data.decode())
    from bs4 import UnicodeDammit

    read = UnicodeDammit(data, user_encodings=["utf-8", code_page or "utf-8", *_ASSUMED])
    message = "The file is not UTF-8, so it is read as Windows-1252. That garbles the letters of any other code page."
    warning = Problem("code-page", message, "Save it as UTF-8.", warning=True)
    is_assumed = read.original_encoding in _ASSUMED and read.original_encoding != code_page
    return Decoded(read.unicode_markup or "", warning if is_assumed else None)


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32 by a byte-order mark; else UTF-8 where that fits; else Windows-1252."""
    return _decoded(data, None).text


def saved_text(data: bytes, code_page: str | None = None) -> Decoded:
    """A file's text, without what joining files leaves: a byte-order mark for each, and the Ctrl-Z of `copy a+b`."""
    text, warning = _decoded(b"" if data in _EMPTY_FILES else data, code_page)
    return Decoded(re.sub(f"\n[{_ZERO_WIDTH}]+", "\n", text.lstrip(_ZERO_WIDTH).rstrip("\x1a")), warning)


def pasted(text: str) -> Problem | None:
    """What a wiki or a word processor may have put around a value, unseen or in place of quotes."""
    if mark := next((edge for edge in text[:1] + text[-1:] if edge in INVISIBLE), None):
        message = f"The value starts or ends with the invisible character U+{ord(mark):04X}, as pasted text may."
        return Problem("pasted-text", message, "Remove it unless it is meant.", warning=True)
    if len(text) > 1 and {text[0], text[-1]} <= set(CURLY_QUOTES) and not {text[0], text[-1]} & set(text[1:-1]):
        message = "The value is in curly quotes, as pasted text may be. They do not quote it, but are part of it."
        return Problem("pasted-text", message, "Remove them unless they are meant.", warning=True)
    return None


def kept_spaces() -> Problem:
    message = "The value starts or ends with white space, which is kept as part of it."
    return Problem("spaces-kept", message, "Remove it unless it is meant.", warning=True)


def odd_edges(text: str) -> Problem | None:
    """The warning for a value that has no quotes to show where it is meant to end."""
    return pasted(text) or (kept_spaces() if text != text.strip() else None)


def is_garbled(text: str) -> bool:
    """Whether it looks like UTF-8 that was read as ISO-8859-1."""
    return re.search("[\xc2-\xf4][\x80-\xbf]", text) is not None


def unicode_escapes(text: str) -> str:
    """Each UTF-16 unit as \\uXXXX, the spelling that Java, JSON and .NET share."""
    digits = text.encode("utf-16-be", "surrogatepass").hex()
    return "".join(f"\\u{digits[start : start + 4]}" for start in range(0, len(digits), 4))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
