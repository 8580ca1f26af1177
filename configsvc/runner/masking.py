"""Replace secrets in a stream of bytes, with the same result however the stream is cut into chunks.

Secrets that overlap become one mask. Every other byte passes unchanged and at once, except an ending that could
be the start of a secret: that waits for the next byte or the end of the stream, however long it takes.
"""

from collections.abc import Collection, Iterable
from typing import Any

from configsvc.model.definitions import MASK
from configsvc.runner.masking_spellings import spellings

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
