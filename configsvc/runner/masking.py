"""Replace secrets in a stream of bytes, with the same result however the stream is cut into chunks.

Secrets that overlap become one mask. Every other byte passes unchanged and at once, except an ending that could
be the start of a secret: that waits for the next byte or the end of the stream, however long it takes.
"""

import json
import re
import sys
from binascii import b2a_base64
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from configsvc.model.definitions import MASK

# The bytes by which a secret can show in a job's output.

SHORTEST = 4
"""In characters. Masking less would riddle ordinary output, and the gaps would spell the secret out."""

_SHORTEST_IN_BASE64 = 6
"""The length in bytes. The encoding of a shorter secret would occur in other Base64 by chance."""
_CODE_PAGES = ("mbcs", "oem") if sys.platform == "win32" else ()
"""Windows programs write to a pipe in the first, and cmd.exe in the second."""
_LEFT_IN_URLS = ("", "/", "*", "!*'()", "!#$&'()*+,/:;=?@")
"""What the common encoders leave alone: RFC 3986's, Python's, Java's, and JavaScript's two."""
_PROPERTIES = str.maketrans({"\t": r"\t", "\n": r"\n", "\r": r"\r", "\f": r"\f"} | {c: f"\\{c}" for c in "\\=:#!"})
_DOUBLE_QUOTED = str.maketrans({c: f"\\{c}" for c in '\\"$`'})
_DOLLAR_QUOTED = {byte: f"\\{byte:03o}" for byte in (*range(32), 127)} | {
    ord(character): f"\\{letter}" for character, letter in zip("\a\b\t\n\v\f\r\x1b\\'", "abtnvfrE\\'", strict=True)
}
_OCTAL = {byte: f"\\{byte:03o}" for byte in range(128, 256)}


def spellings(secrets: Iterable[str]) -> set[bytes]:
    """Whitespace around a secret or one of its lines is not part of it, so that no line break is ever held back."""
    found: set[bytes] = set()
    for secret in secrets:
        whole = secret.strip()
        lines = [line.strip() for line in whole.splitlines()]
        unix = whole.replace("\r\n", "\n")
        for text in {whole, unix, unix.replace("\n", "\r\n"), *lines}:
            if len(text) >= SHORTEST:
                for spelling in {text} if text.isascii() and text.isalnum() else set(_escaped(text)):
                    found.update(_encoded(spelling))
                found.add(text.encode("utf-16-le", "surrogatepass"))
        found.update(_in_base64(whole.encode(errors="replace")))
    return found


def _in_base64(secret: bytes) -> Iterator[bytes]:
    """The characters that the secret alone decides, wherever it stands in what is encoded, as in HTTP's Basic login."""
    for offset in range(3) if len(secret) >= _SHORTEST_IN_BASE64 else ():
        start, end = (offset * 8 + 5) // 6, (offset + len(secret)) * 8 // 6
        encoded = b2a_base64(bytes(offset) + secret, newline=False)[start:end]
        yield from (encoded, encoded.replace(b"+", b"-").replace(b"/", b"_"))


def _escaped(text: str) -> Iterator[str]:
    yield text
    yield from _in_shells(text)
    yield from _in_python(text)
    yield from (text.replace(mark, mark * 2) for mark in "'\"")  # SQL and CSV.
    for ascii_only in (True, False):
        plain = json.dumps(text, ensure_ascii=ascii_only)[1:-1]
        # PHP escapes slashes; Go and Gson escape what is special in HTML.
        for spelling in (plain, plain.replace("/", r"\/"), _as_units("[<>&]", plain), _as_units("[<>&=']", plain)):
            yield from _in_both_cases(spelling)
    properties = text.translate(_PROPERTIES)
    yield properties
    yield from _in_both_cases(_as_units("[^ -~]", properties))
    yield from _in_both_cases(_as_units("[^ -~]", text))
    for safe in _LEFT_IN_URLS:
        quoted = quote(text.encode(errors="replace"), safe)
        for spelling in (quoted, quoted.replace("%20", "+"), quoted.replace("%20", "+").replace("~", "%7E")):
            yield spelling
            yield re.sub("%..", lambda match: match[0].lower(), spelling)


def _in_shells(text: str) -> Iterator[str]:
    """As `set -x`, shlex and `export -p` quote it. Without a locale, bash gives other than ASCII in octal."""
    yield text.replace("'", r"'\''")
    yield text.replace("'", "'\"'\"'")
    yield text.translate(_DOUBLE_QUOTED)
    yield (quoted := text.translate(_DOLLAR_QUOTED))
    yield quoted.encode(errors="replace").decode("latin-1").translate(_OCTAL)


def _in_python(text: str) -> Iterator[str]:
    """Whether repr() escapes an apostrophe depends on what else is in the string that holds the secret."""
    both = f'{text}"'
    for escaped in (repr(both)[1:-2], ascii(both)[1:-2], repr(both.encode(errors="replace"))[2:-2]):
        yield escaped
        yield escaped.replace("\\'", "'")


def _as_units(pattern: str, text: str) -> str:
    def units(match: re.Match[str]) -> str:
        return "\\u" + match[0].encode("utf-16-be", "surrogatepass").hex(" ", 2).replace(" ", "\\u")

    return re.sub(pattern, units, text)


def _in_both_cases(text: str) -> tuple[str, str]:
    return text, re.sub(r"\\(?:u(....)|.)", lambda match: f"\\u{match[1].upper()}" if match[1] else match[0], text)


def _encoded(text: str) -> Iterator[bytes]:
    with suppress(UnicodeError):
        yield text.encode(errors="surrogateescape")
    # Java under cron has no locale, and prints a question mark for each character that it cannot encode.
    for encoding in () if text.isascii() else ("latin-1", "cp1252", "ascii", *_CODE_PAGES):
        if len((data := text.encode(encoding, "replace")).replace(b"?", b"")) >= SHORTEST:
            yield data


_MASK = MASK.encode()
_HEAD = 8
_SEARCHED_SINGLY = 16 << 20
"""Bytes times heads. Past this much work, loading RE2 to look for all heads in one pass pays off."""


class Masker:
    """For one stream."""

    def __init__(self, secrets: Collection[str]) -> None:
        self._by_head: dict[bytes, list[bytes]] = {}
        for spelling in spellings(secrets):
            self._by_head.setdefault(spelling[:_HEAD], []).append(spelling)
        self._heads = list(self._by_head)
        self._starts = {head[:length] for head in self._heads for length in range(1, len(head))}
        self._work = 0
        self._sieve: Any = None
        self._held = b""
        self._covered = 0
        """How much of what is held is under a mask that has been given out."""

    def feed(self, chunk: bytes) -> bytes:
        data = self._held + chunk
        candidates = self._candidates(data)
        return self._release(data, candidates, self._undecided(data, candidates))

    def finish(self) -> bytes:
        return self._release(self._held, self._candidates(self._held), len(self._held))

    def _release(self, data: bytes, candidates: list[bytes], cut: int) -> bytes:
        spans = []
        for spelling in candidates:
            start = data.find(spelling)
            while 0 <= start < cut:
                spans.append((start, start + len(spelling)))
                start = data.find(spelling, start + 1)
        parts: list[bytes] = []
        position = self._covered
        for start, end in sorted(spans):
            if start >= position:
                parts += data[position:start], _MASK
            position = max(position, end)
        parts.append(data[position:cut])
        self._held, self._covered = data[cut:], max(0, position - cut)
        return b"".join(parts)

    def _undecided(self, data: bytes, candidates: list[bytes]) -> int:
        """Where the longest ending begins that more bytes could make a secret."""
        size, view = len(data), memoryview(data)
        cut = next((start for start in range(max(0, size - _HEAD), size) if data[start:] in self._starts), size)
        for spelling in candidates:
            head = spelling[:_HEAD]
            start = data.find(head, max(0, size - len(spelling) + 1))
            while 0 <= start < cut and not spelling.startswith(view[start:]):
                start = data.find(head, start + 1)
            if 0 <= start < cut:
                cut = start
        return cut

    def _candidates(self, data: bytes) -> list[bytes]:
        return [spelling for head in self._heads_in(data) for spelling in self._by_head[head]]

    def _heads_in(self, data: bytes) -> Iterable[bytes]:
        self._work += (len(data) + 100) * len(self._heads)
        if self._sieve is None and self._work > _SEARCHED_SINGLY and len(self._heads) > 2:
            self._sieve = _sieve(self._heads)
        found = self._sieve.Match(data) if self._sieve else None
        # RE2 reports running out of memory as no match, which the last pattern, matching always, tells apart.
        if found and len(self._heads) in found:
            return [self._heads[index] for index in found if index < len(self._heads)]
        return [head for head in self._heads if head in data]


def _sieve(heads: list[bytes]) -> Any:
    import re2

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.log_errors = False  # Its messages quote the pattern.
    options.max_mem = 64 << 20
    sieve = re2.Set.SearchSet(options)
    try:
        for head in heads:
            sieve.Add(b"".join(b"\\x%02x" % byte for byte in head))
        sieve.Add(b"$")
        sieve.Compile()
    except re2.error:
        return False
    return sieve
