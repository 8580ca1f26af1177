"""Mask secrets in a stream of bytes, in every encoding and escaping in which a job is likely to print them.

The result is the same however the stream is split into chunks. Overlapping secrets become one mask. All other bytes
pass through at once, except a suffix that could be the start of a secret: that is held until the next byte or the end
of the stream, with no timeout.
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

_MIN_LENGTH = 4
"""In characters. Masking shorter secrets would garble ordinary output, and the gaps would reveal the secret."""

_MIN_BASE64_LENGTH = 6
"""The length in bytes. The encoding of a shorter secret would occur in other Base64 by chance."""
_CODE_PAGES = ("mbcs", "oem") if sys.platform == "win32" else ()
"""Windows programs write to a pipe in the first, and cmd.exe in the second."""
_URL_SAFE_SETS = ("", "/", "*", "!*'()", "!#$&'()*+,/:;=?@")
"""The characters that common URL encoders leave unescaped: RFC 3986's, Python's, Java's, and JavaScript's two."""
_PROPERTIES = str.maketrans({"\t": r"\t", "\n": r"\n", "\r": r"\r", "\f": r"\f"} | {c: f"\\{c}" for c in "\\=:#!"})
_DOUBLE_QUOTED = str.maketrans({c: f"\\{c}" for c in '\\"$`'})
_DOLLAR_QUOTED = {byte: f"\\{byte:03o}" for byte in (*range(32), 127)} | {
    ord(character): f"\\{letter}" for character, letter in zip("\a\b\t\n\v\f\r\x1b\\'", "abtnvfrE\\'", strict=True)
}
_OCTAL = {byte: f"\\{byte:03o}" for byte in range(128, 256)}
_MASK = MASK.encode()
_PREFIX_BYTES = 8
_RE2_THRESHOLD = 16 << 20
"""Bytes searched times the number of prefixes. Above this, it pays to load RE2 and find all prefixes in one pass."""


def spellings(secrets: Iterable[str]) -> set[bytes]:
    """Return every byte sequence in which one of the secrets may appear in output.

    Whitespace around a secret or one of its lines is left out, so that a line break is never held back.
    """
    found: set[bytes] = set()
    for secret in secrets:
        whole = secret.strip()
        lines = [line.strip() for line in whole.splitlines()]
        unix = whole.replace("\r\n", "\n")
        for text in {whole, unix, unix.replace("\n", "\r\n"), *lines}:
            if len(text) >= _MIN_LENGTH:
                for variant in {text} if text.isascii() and text.isalnum() else set(_escaped(text)):
                    found.update(_encoded(variant))
                found.add(text.encode("utf-16-le", "surrogatepass"))
        found.update(_in_base64(whole.encode(errors="replace")))
    return found


def _in_base64(secret: bytes) -> Iterator[bytes]:
    """Yield the Base64 characters that depend only on the secret, at each alignment (as in HTTP Basic credentials)."""
    for offset in range(3) if len(secret) >= _MIN_BASE64_LENGTH else ():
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
        for variant in (
            plain,
            plain.replace("/", r"\/"),
            _unicode_escaped("[<>&]", plain),
            _unicode_escaped("[<>&=']", plain),
        ):
            yield from _in_both_cases(variant)
    properties = text.translate(_PROPERTIES)
    yield properties
    yield from _in_both_cases(_unicode_escaped("[^ -~]", properties))
    yield from _in_both_cases(_unicode_escaped("[^ -~]", text))
    for safe in _URL_SAFE_SETS:
        quoted = quote(text.encode(errors="replace"), safe)
        for variant in (quoted, quoted.replace("%20", "+"), quoted.replace("%20", "+").replace("~", "%7E")):
            yield variant
            yield re.sub("%..", lambda match: match[0].lower(), variant)


def _in_shells(text: str) -> Iterator[str]:
    """Yield the text as `set -x`, shlex and `export -p` quote it. Without a locale, bash prints non-ASCII in octal."""
    yield text.replace("'", r"'\''")
    yield text.replace("'", "'\"'\"'")
    yield text.translate(_DOUBLE_QUOTED)
    yield (quoted := text.translate(_DOLLAR_QUOTED))
    yield quoted.encode(errors="replace").decode("latin-1").translate(_OCTAL)


def _in_python(text: str) -> Iterator[str]:
    """Yield the text as repr() writes it. Whether it escapes an apostrophe depends on the rest of the string."""
    both = f'{text}"'
    for escaped in (repr(both)[1:-2], ascii(both)[1:-2], repr(both.encode(errors="replace"))[2:-2]):
        yield escaped
        yield escaped.replace("\\'", "'")


def _unicode_escaped(pattern: str, text: str) -> str:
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
        if len((data := text.encode(encoding, "replace")).replace(b"?", b"")) >= _MIN_LENGTH:
            yield data


class Masker:
    """Masks the secrets in one stream."""

    def __init__(self, secrets: Collection[str]) -> None:
        self._by_prefix: dict[bytes, list[bytes]] = {}
        for variant in spellings(secrets):
            self._by_prefix.setdefault(variant[:_PREFIX_BYTES], []).append(variant)
        self._prefixes = list(self._by_prefix)
        self._partial_prefixes = {prefix[:length] for prefix in self._prefixes for length in range(1, len(prefix))}
        self._work = 0
        self._pattern_set: Any = None
        self._held = b""
        self._covered = 0
        """How many of the held bytes are covered by a mask that has already been returned."""

    def feed(self, chunk: bytes) -> bytes:
        """Return the masked output that is safe to write after this chunk."""
        data = self._held + chunk
        candidates = self._candidates(data)
        return self._release(data, candidates, self._partial_match_start(data, candidates))

    def finish(self) -> bytes:
        """Return the output that was still held back when the stream ended."""
        return self._release(self._held, self._candidates(self._held), len(self._held))

    def _release(self, data: bytes, candidates: list[bytes], cut: int) -> bytes:
        """Return the masked data before `cut`, and hold back the rest."""
        spans = []
        for variant in candidates:
            start = data.find(variant)
            while 0 <= start < cut:
                spans.append((start, start + len(variant)))
                start = data.find(variant, start + 1)
        parts: list[bytes] = []
        position = self._covered
        for start, end in sorted(spans):
            if start >= position:
                parts += data[position:start], _MASK
            position = max(position, end)
        parts.append(data[position:cut])
        self._held, self._covered = data[cut:], max(0, position - cut)
        return b"".join(parts)

    def _partial_match_start(self, data: bytes, candidates: list[bytes]) -> int:
        """Return the start of the longest suffix that more bytes could turn into a secret."""
        size, view = len(data), memoryview(data)
        cut = next(
            (start for start in range(max(0, size - _PREFIX_BYTES), size) if data[start:] in self._partial_prefixes),
            size,
        )
        for variant in candidates:
            prefix = variant[:_PREFIX_BYTES]
            start = data.find(prefix, max(0, size - len(variant) + 1))
            while 0 <= start < cut and not variant.startswith(view[start:]):
                start = data.find(prefix, start + 1)
            if 0 <= start < cut:
                cut = start
        return cut

    def _candidates(self, data: bytes) -> list[bytes]:
        return [variant for prefix in self._prefixes_in(data) for variant in self._by_prefix[prefix]]

    def _prefixes_in(self, data: bytes) -> Iterable[bytes]:
        self._work += (len(data) + 100) * len(self._prefixes)
        if self._pattern_set is None and self._work > _RE2_THRESHOLD and len(self._prefixes) > 2:
            self._pattern_set = _pattern_set(self._prefixes)
        found = self._pattern_set.Match(data) if self._pattern_set else None
        # RE2 reports running out of memory as no match. The last pattern always matches, so its absence shows that.
        if found and len(self._prefixes) in found:
            return [self._prefixes[index] for index in found if index < len(self._prefixes)]
        return [prefix for prefix in self._prefixes if prefix in data]


def _pattern_set(prefixes: list[bytes]) -> Any:
    """Compile an RE2 set that finds all the prefixes in one pass. Return False if RE2 cannot compile it."""
    import re2

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.log_errors = False  # Its messages quote the pattern.
    options.max_mem = 64 << 20
    pattern_set = re2.Set.SearchSet(options)
    try:
        for prefix in prefixes:
            pattern_set.Add(b"".join(b"\\x%02x" % byte for byte in prefix))
        pattern_set.Add(b"$")
        pattern_set.Compile()
    except re2.error:
        return False
    return pattern_set
