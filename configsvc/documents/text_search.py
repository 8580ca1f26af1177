"""Find the documents that may contain a word, without parsing them. There can be false positives, but no misses."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from itertools import accumulate

import re2

# A YAML escape can represent any character or join two lines, and UTF-16 has a zero beside each ASCII letter.
_OPAQUE = rb"\x00|\\(?:x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|[\r\n\xc2\xe2\x85])"
_ASCII_WORD = re.compile(r"\w+", re.ASCII)
_PLAIN_RUN = re.compile(r"[\w/#.-]+", re.ASCII)


class TextSearch:
    """A search over the raw bytes of all documents."""

    def __init__(self, contents: Mapping[str, bytes]) -> None:
        self._paths = list(contents)
        self._text = b"\n".join(contents.values())
        self._starts = [0, *accumulate(len(content) + 1 for content in contents.values())]

    def of(self, names: Iterable[str], *, prefixed: bool = False) -> set[str]:
        """Return the paths of the documents that may contain any of these names as a word.

        With `prefixed`, a name may also be the end of a word.
        """
        words = {max(_ASCII_WORD.findall(name), key=len, default="") for name in names}
        if "" in words:
            return set(self._paths)
        before = "" if prefixed else r"(?:\b|\\\w)"  # An escape such as \n ends in a letter.
        return self._matching(rf"{before}(?:{'|'.join(words)})\b".encode()) if words else set()

    def of_texts(self, texts: Iterable[str]) -> set[str]:
        """Return the paths of the documents that may contain any of these texts, in any case, quoted or folded."""
        parts = {max(_PLAIN_RUN.findall(text), key=len, default="") for text in texts}
        if "" in parts:
            return set(self._paths)
        return self._matching(rf"(?i:{'|'.join(map(re.escape, parts))})|\\/".encode()) if parts else set()

    def _matching(self, pattern: bytes) -> set[str]:
        options = re2.Options()
        options.encoding, options.max_mem = re2.Options.Encoding.LATIN1, 1 << 28
        search, found, start = re2.compile(pattern + b"|" + _OPAQUE, options).search, set(), 0
        while start < len(self._text) and (match := search(self._text, start)):
            index = bisect_right(self._starts, match.start()) - 1
            found.add(self._paths[index])
            start = self._starts[index + 1]
        return found
