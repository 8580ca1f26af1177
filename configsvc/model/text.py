"""The one place where the bytes of a user's text file become text."""


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32 by a byte-order mark; else UTF-8 where that fits; else the Windows code page."""
    from bs4 import UnicodeDammit  # Slow to import, and most runs read no such file.

    # Latin-1 takes the five bytes that the code page lacks, so the library never goes on to guess.
    return (data and UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup) or ""
