"""Plain text: the one place where the bytes of a user's file become text, and the spellings that all rooms share."""

import codecs
import locale
import os
import re
from contextlib import suppress
from contextvars import ContextVar
from typing import NamedTuple

from configsvc.model.problems import BadValue, Problem

_ZERO_WIDTH = "\u200b\u200e\u200f\u202a\u202b\u202c\u2060\ufeff"
INVISIBLE = f"\u00a0\u2007\u202f{_ZERO_WIDTH}"
CURLY_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e"

_EMPTY_FILES = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_USUAL_CODE_PAGE = "cp1252"
_STATE_IT = "Save it as UTF-8, or name its code page in ctx.yaml (`encoding: windows-1250`) or in CTX_ENCODING."

team_code_page: ContextVar[str | None] = ContextVar("team_code_page", default=None)
"""The code page of files that are not UTF-8, from the settings of the command or call in progress."""


class Decoded(NamedTuple):
    text: str
    warning: Problem | None = None
    """That its code page is only assumed."""


def code_page_named(name: str) -> str:
    """The name in lower case. Raises BadValue unless it is of an encoding in which ASCII stays as it is."""
    with suppress(LookupError, ValueError):
        if b"a\\u".decode(name) == "a\\u":
            return name.lower()
    hint = "Name one such as windows-1250 or iso-8859-15. UTF-8, and UTF-16 with a byte-order mark, need no setting."
    raise BadValue("bad-schema", f'Unknown encoding "{name}".', hint)


def _decoded(data: bytes, code_page: str | None, may_guess: bool = False) -> Decoded:
    if data.isascii():  # The library takes as long to import as an export takes to run.
        return Decoded(data.decode())
    from bs4 import UnicodeDammit

    stated = code_page or team_code_page.get() or os.environ.get("CTX_ENCODING")
    code_page = codecs.lookup(stated or (locale.getencoding() if os.name == "nt" else _USUAL_CODE_PAGE)).name
    read = UnicodeDammit(data, user_encodings=["utf-8", code_page])
    # Where these fail, the library goes on to guess. No guess is sure on files this short.
    allowed = [codecs.lookup(marked).name] if (marked := read.detector.sniffed_encoding) else ["utf-8", code_page]
    used = None if read.contains_replacement_characters else codecs.lookup(read.original_encoding or "ascii").name
    name = code_page.replace("cp125", "Windows-125")
    if used not in allowed and not may_guess:
        found = "not valid UTF-8" if code_page == "utf-8" else f"neither UTF-8 nor valid {name}"
        found = found if allowed[1:] else f"marked as {allowed[0].upper()}, but is not"
        raise BadValue("bad-encoding", f"The text is {found}.", _STATE_IT)
    if used == _USUAL_CODE_PAGE and not may_guess and (line := _first_utf8_line(data)):
        message = f"Line {line} is in UTF-8, but other lines are not, so one or the other would be garbled."
        raise BadValue("bad-encoding", message, "Save the file as UTF-8, and type its garbled letters again.")
    message = f"The file is not UTF-8, so it is read as {name}. That garbles the letters of any other code page."
    warning = Problem("code-page", message, _STATE_IT, warning=True)
    return Decoded(read.unicode_markup or "", None if stated or used == allowed[0] else warning)


def _first_utf8_line(data: bytes) -> int | None:
    """The first line, comments aside, with accented letters in UTF-8, as when two programs have written to a file."""
    for number, line in enumerate(data.splitlines(), 1):
        if re.search(rb"[\xc3-\xc5][\x80-\xbf]", line) and not line.startswith(b"#"):
            with suppress(UnicodeDecodeError):
                line.decode()
                return number
    return None


def decode(data: bytes) -> str:
    """Read UTF-8, UTF-16 or UTF-32 by a byte-order mark, else UTF-8, else the code page. Raises BadValue."""
    return _decoded(data, None).text


def searchable(data: bytes) -> str:
    """Text to search for a keyword, never to take a value from. Where `decode` refuses, this is the library's guess."""
    return _decoded(data, None, may_guess=True).text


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
