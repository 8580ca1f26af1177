"""Find the documents of one revision without reading those of the whole history.

A document's row spans the revisions from its first to its last. No ordinary index finds the spans around a number, so
each row is filed under an anchor: the number in its span that the highest power of two divides. Only 31 numbers can
anchor a span around a given revision. This is the relational interval tree.
"""

OPEN = 2**31 - 1
"""The last revision of a document that the head still has."""


def anchor(first: int, last: int) -> int:
    return last & -(1 << (((first - 1) ^ last).bit_length() - 1))


def anchors_around(number: int) -> list[int]:
    """The number and its ancestors in a binary search of all numbers."""
    lowest = (number & -number).bit_length() - 1
    return [(number >> bit | 1) << bit for bit in range(lowest, OPEN.bit_length())]
