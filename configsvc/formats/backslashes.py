"""Tell when a backslash that a format reads as an escape was meant as a backslash, as in a Windows path."""

import re

# In these patterns, NUL stands for a doubled backslash.
_PATH_START = r'\A"?(?:[A-Za-z]:|\.\.?|%\w+%)?\0|\A"?(?:[A-Za-z]:|\.\.?|%\w+%)(?=\\)'
_CONTROL = r"\\[tnrf](?![A-Za-z]:)\w"
_DAMAGED = rf"(?:\b[A-Za-z]:|(?:{_PATH_START})[^\\\n]*+){_CONTROL}|\A[A-Z][A-Z0-9_-]++\\[tnrf][a-z][\w.-]*+\Z"


def single(source: str) -> str:
    """The source of a value with NUL for each doubled backslash, so that each one that is left starts an escape."""
    return source.replace("\\\\", "\0").replace("\\:", ":")


def is_path(source: str) -> bool:
    return re.search(rf"{_PATH_START}|\b[A-Za-z]:[\\\0]", single(source)) is not None


def has_accidental_escape(source: str) -> bool:
    r"""Whether \t, \n, \r or \f stands where a Windows path or a login such as CORP\tom has a backslash."""
    return "\\" in source and re.search(_DAMAGED, single(source)) is not None


def with_clear_escapes(source: str, nothing: str) -> str:
    """Put `nothing`, which the reader drops, after each such escape that is meant but would look accidental."""
    if not has_accidental_escape(source):
        return source
    return re.sub(r"\\.", lambda escape: escape[0] + nothing * (escape[0][1] in "tnrf"), source)
