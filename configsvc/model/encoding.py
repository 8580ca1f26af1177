"""Turn the bytes of a user's file into text. No other module decodes them or looks at a byte-order mark.

A byte-order mark decides the encoding. Without one it is UTF-8, or else the configured code page. Anything else is
refused, because an encoding cannot be guessed reliably from files this short.
"""

import codecs
import locale
import os
import re
from contextlib import suppress
from contextvars import ContextVar
from typing import NamedTuple

from configsvc.model.problems import BadValue, Problem
from configsvc.model.text import ZERO_WIDTH

_DEFAULT_CODE_PAGE = "cp1252"
_HINT = "Save it as UTF-8, or name its code page in ctx.yaml (`encoding: windows-1250`) or in CTX_ENCODING."
_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
MARK_BYTES = b"".join(_MARKS)
"""Every byte that can occur in a byte-order mark, for code that skips marks without decoding."""

configured_code_page: ContextVar[str | None] = ContextVar("configured_code_page")
"""The code page in the settings of the current command or SDK call. Only where neither has set it, as in a server's
worker, does the process's CTX_ENCODING apply."""


class Decoded(NamedTuple):
    text: str
    warning: Problem | None = None
    """Set if the code page was assumed and not configured."""


class UnicodeEncoding(NamedTuple):
    """A file's byte-order mark and codec, for code that must rewrite the file in the same encoding."""

    mark: bytes = b""
    codec: str = "utf-8"

    def decode(self, data: bytes) -> str:
        """Return the text after the mark. Raises UnicodeDecodeError."""
        return data.removeprefix(self.mark).decode(self.codec)

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.codec)


def unicode_encoding(data: bytes) -> UnicodeEncoding:
    """Return the encoding that the data's byte-order mark states, or UTF-8 if it has none."""
    return next((UnicodeEncoding(*known) for known in _MARKS.items() if data.startswith(known[0])), UnicodeEncoding())


def check_code_page(name: str) -> str:
    """Return the name in lower case. Raises BadValue unless it names an ASCII-compatible encoding."""
    with suppress(LookupError, ValueError):
        if b"a\\u".decode(name) == "a\\u":
            return name.lower()
    hint = "Name one such as windows-1250 or iso-8859-15. UTF-8, and UTF-16 with a byte-order mark, need no setting."
    raise BadValue("bad-schema", f'Unknown encoding "{name}".', hint)


def decode(data: bytes) -> str:
    """Return the text exactly as it is. Raises BadValue."""
    return _decode(data).text


def decode_file(data: bytes, code_page: str | None = None) -> Decoded:
    """Decode a file, and remove what concatenation leaves: each part's byte-order mark and the Ctrl-Z of `copy a+b`."""
    text, warning = _decode(data, code_page)
    return Decoded(re.sub(f"\n[{ZERO_WIDTH}]+", "\n", text.lstrip(ZERO_WIDTH).rstrip("\x1a")), warning)


def decode_for_search(data: bytes) -> str:
    """Return text to search for a keyword, never to take a value from. Bytes that `decode` refuses are replaced."""
    try:
        return decode(data)
    except BadValue:
        # The library's guess could be UTF-16 or EBCDIC, in which no ASCII keyword would be found.
        mark, codec = unicode_encoding(data)
        return data.removeprefix(mark).decode(codec, errors="replace")


def _decode(data: bytes, code_page: str | None = None) -> Decoded:
    if data.isascii():  # The library takes as long to import as an export takes to run.
        return Decoded(data.decode())
    if data in _MARKS:  # The library does not recognize a mark that no text follows.
        return Decoded("")
    import logging

    from bs4 import UnicodeDammit

    # Without a handler, the library's warning about a guess that is refused below would be printed.
    if not (library_log := logging.getLogger(UnicodeDammit.__module__)).handlers:
        library_log.addHandler(logging.NullHandler())
    configured = code_page or configured_code_page.get(os.environ.get("CTX_ENCODING"))
    code_page = codecs.lookup(configured or (locale.getencoding() if os.name == "nt" else _DEFAULT_CODE_PAGE)).name
    result = UnicodeDammit(data, user_encodings=["utf-8", code_page])
    text = result.unicode_markup or ""

    # If none of the encodings that it was given fits, the library guesses, and it has no option to stop that.
    used = None if result.contains_replacement_characters else codecs.lookup(result.original_encoding or "ascii").name
    marked = result.detector.sniffed_encoding
    unicode = codecs.lookup(marked or "utf-8").name
    if used == unicode:
        return Decoded(text)
    if marked:
        raise BadValue("bad-encoding", f"The text is marked as {unicode.upper()}, but is not.", _HINT)
    name = code_page.replace("cp125", "Windows-125")
    if used != code_page:
        fault = "not valid UTF-8" if code_page == "utf-8" else f"neither UTF-8 nor valid {name}"
        raise BadValue("bad-encoding", f"The text is {fault}.", _HINT)
    if code_page == _DEFAULT_CODE_PAGE:
        _refuse_mixed_encodings(data)
    message = f"The file is not UTF-8, so it is read as {name}. That garbles the letters of any other code page."
    return Decoded(text, None if configured else Problem("code-page", message, _HINT, warning=True))


def _refuse_mixed_encodings(data: bytes) -> None:
    """Refuse a file in which some line, other than a comment, is UTF-8. That happens when two programs write to it."""
    for number, line in enumerate(data.splitlines(), 1):
        if re.search(rb"[\xc3-\xc5][\x80-\xbf]", line) and not line.startswith(b"#"):
            with suppress(UnicodeDecodeError):
                line.decode()
                message = f"Line {number} is in UTF-8, but other lines are not, so one or the other would be garbled."
                raise BadValue("bad-encoding", message, "Save the file as UTF-8, and type its garbled letters again.")
