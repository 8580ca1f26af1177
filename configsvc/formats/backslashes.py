"""Detect a backslash that a format reads as an escape but that was meant literally, as in a Windows path."""

import re

from configsvc.formats.loading import Findings
from configsvc.model.data import Data
from configsvc.model.text import unicode_escapes

# In these patterns, NUL stands for a doubled backslash.
_PATH_START = r'\A"?(?:[A-Za-z]:|\.\.?|%\w+%)?\0|\A"?(?:[A-Za-z]:|\.\.?|%\w+%)(?=\\)'
_CONTROL = r"\\[tnrf](?![A-Za-z]:)\w"
_ACCIDENTAL_ESCAPE = rf"(?:\b[A-Za-z]:|(?:{_PATH_START})[^\\\n]*+){_CONTROL}|\A[A-Z][A-Z0-9_-]++\\[tnrf][a-z][\w.-]*+\Z"

# For double-quoted text in JSON and YAML.
_ESCAPES = dict(zip("abtnvfre", "\a\b\t\n\v\f\r\x1b", strict=True))
_ESCAPE_AFTER_DRIVE = r'(:\s*"[C-Z]:)\\([abtnvfre])'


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


def with_clear_drive_escape(entry: str) -> str:
    r"""Write an intended control character after a drive letter as \uXXXX, so that the entry loads back."""
    if ":\\" not in entry:
        return entry
    return re.sub(_ESCAPE_AFTER_DRIVE, lambda found: found[1] + unicode_escapes(_ESCAPES[found[2]]), entry)


def quoted_path_lines(text: str) -> set[int]:
    """Return the numbers of the lines where an escape follows a quoted drive letter."""
    return {number for number, line in enumerate(text.split("\n"), 1) if re.search(_ESCAPE_AFTER_DRIVE, line)}


def check_quoted_path(name: str, data: Data, line: int, findings: Findings) -> None:
    """Warn if a value from one of the `quoted_path_lines` is such a path."""
    if isinstance(data, str) and re.match(r"[C-Z]:[\a-\r\x1b]", data):
        message = "In double quotes, a backslash in this Windows path became a control character."
        findings.warn("backslash-lost", message, "Double each backslash, or write the path with /.", line, lost=name)
