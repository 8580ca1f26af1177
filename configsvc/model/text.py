"""Plain text: the one place where the bytes of a user's file become text, and the spellings that all rooms share."""

import re


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32 by a byte-order mark; else UTF-8 where that fits; else the Windows code page."""
    from bs4 import UnicodeDammit  # Slow to import, and most runs read no such file.

    # Latin-1 takes the five bytes that the code page lacks, so the library never goes on to guess.
    return (data and UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup) or ""


def is_garbled(text: str) -> bool:
    """Whether it looks like UTF-8 that was read as ISO-8859-1."""
    return re.search("[\xc2-\xf4][\x80-\xbf]", text) is not None


def unicode_escapes(text: str) -> str:
    """Each UTF-16 unit as \\uXXXX, the spelling that Java, JSON and .NET share."""
    digits = text.encode("utf-16-be", "surrogatepass").hex()
    return "".join(f"\\u{digits[start : start + 4]}" for start in range(0, len(digits), 4))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
