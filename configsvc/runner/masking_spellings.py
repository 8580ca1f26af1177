"""The bytes by which a secret can show in a job's output."""

import json
import re
import sys
from binascii import b2a_base64
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import quote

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
