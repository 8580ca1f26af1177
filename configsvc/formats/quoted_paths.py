"""Detect a double-quoted Windows path in JSON or YAML whose first backslash is read as an escape."""

import re

from configsvc.formats.loading import Findings
from configsvc.model.data import Data
from configsvc.model.text import unicode_escapes

_ESCAPES = dict(zip("abtnvfre", "\a\b\t\n\v\f\r\x1b", strict=True))
_ESCAPE_AFTER_DRIVE = r'(:\s*"[C-Z]:)\\([abtnvfre])'


def with_clear_escape(entry: str) -> str:
    r"""Write an intended control character after a drive letter as \uXXXX, so that the entry loads back."""
    if ":\\" not in entry:
        return entry
    return re.sub(_ESCAPE_AFTER_DRIVE, lambda found: found[1] + unicode_escapes(_ESCAPES[found[2]]), entry)


def suspect_lines(text: str) -> set[int]:
    """Return the numbers of the lines where an escape follows a quoted drive letter."""
    return {number for number, line in enumerate(text.split("\n"), 1) if re.search(_ESCAPE_AFTER_DRIVE, line)}


def check_path(name: str, data: Data, line: int, findings: Findings) -> None:
    """Warn if a value from one of the `suspect_lines` is such a path."""
    if isinstance(data, str) and re.match(r"[C-Z]:[\a-\r\x1b]", data):
        message = "In double quotes, a backslash in this Windows path became a control character."
        findings.warn("backslash-lost", message, "Double each backslash, or write the path with /.", line, lost=name)
