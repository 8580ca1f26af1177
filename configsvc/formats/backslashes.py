"""Detect a backslash that a format reads as an escape but that was meant literally, as in a Windows path."""

import re

# In these patterns, NUL stands for a doubled backslash.
_PATH_START = r'\A"?(?:[A-Za-z]:|\.\.?|%\w+%)?\0|\A"?(?:[A-Za-z]:|\.\.?|%\w+%)(?=\\)'
_CONTROL = r"\\[tnrf](?![A-Za-z]:)\w"
_ACCIDENTAL_ESCAPE = rf"(?:\b[A-Za-z]:|(?:{_PATH_START})[^\\\n]*+){_CONTROL}|\A[A-Z][A-Z0-9_-]++\\[tnrf][a-z][\w.-]*+\Z"


def mask_doubled_backslashes(source: str) -> str:
    """Replace each doubled backslash with NUL, so that every remaining backslash starts an escape."""
    return source.replace("\\\\", "\0").replace("\\:", ":")


def is_path(source: str) -> bool:
    """Return whether the value's source text looks like a Windows path."""
    return re.search(rf"{_PATH_START}|\b[A-Za-z]:[\\\0]", mask_doubled_backslashes(source)) is not None


def has_accidental_escape(source: str) -> bool:
    r"""Return whether a Windows path or a login such as CORP\tom has a backslash that forms \t, \n, \r or \f."""
    return "\\" in source and re.search(_ACCIDENTAL_ESCAPE, mask_doubled_backslashes(source)) is not None


def with_clear_escapes(source: str, nothing: str) -> str:
    """Append `nothing`, which the reader drops, to each intended escape that would look accidental."""
    if not has_accidental_escape(source):
        return source
    return re.sub(r"\\.", lambda escape: escape[0] + nothing * (escape[0][1] in "tnrf"), source)
