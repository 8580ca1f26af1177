"""Where in a URL, a connection string or a command line its passwords stand.

Only a stretch whose two ends are certain is given. In doubt the whole text is the secret.
"""

from itertools import pairwise

import re2

from configsvc.model.passwords import HOLE, SECRET_WORD, URL_LOGIN, may_hold_secret

Stretch = tuple[int, int]

_KEY = rf"[\w. -]*(?:{SECRET_WORD})\s*=\s*"
_PAIRS = [
    (re2.compile(rf"(?i)[?&]{_KEY}([^&]+)"), re2.compile(r"(&[\w.-]+=[^&]*)*&?")),
    (
        re2.compile(rf"""(?i)(?:^|;){_KEY}(\{{(?:[^}}]|\}}\}})*\}}|"(?:[^"]|"")*"|'(?:[^']|'')*'|[^;]+)"""),
        re2.compile(r"(;\s*[\w. -]+=[^;]*)*;?\s*"),
    ),
    (re2.compile(rf"""(?i)(?:^|\s)--[\w-]*(?:{SECRET_WORD})[= ]([^\s"'\\]+)"""), re2.compile(r"(\s+-.*)?")),
]
"""Each with what must follow, for the password to have ended there."""
_LOGINS = [
    re2.compile(f"(?s){URL_LOGIN}"),
    re2.compile(r"(?s)^jdbc:oracle:\w+:[^/@\s]+/(.+)@"),
]
_MOST = 8


def passwords(text: str) -> list[Stretch]:
    """In the order of the text. A text that holds no secret has none."""
    if not may_hold_secret(text):
        return []
    found: list[Stretch] = []
    rest = text
    # What is found is blanked with semicolons, which no pattern takes for a secret.
    for pattern, ending in _PAIRS:
        while len(found) < _MOST and (match := pattern.search(rest)):
            if not ending.fullmatch(text[match.end() :]):
                return [(0, len(text))]
            found.append(match.span(1))
            rest = _blanked(rest, match.span())
    for pattern in _LOGINS:
        if match := pattern.search(rest):
            if "@" in text[match.end() :]:
                return [(0, len(text))]
            found.append(match.span(1))
            rest = _blanked(rest, match.span())
    found.sort()
    overlap = any(first[1] > second[0] for first, second in pairwise(found))
    return [(0, len(text))] if overlap or may_hold_secret(rest.replace(HOLE, ";")) else found


def _blanked(text: str, stretch: Stretch) -> str:
    start, end = stretch
    return text[:start] + ";" * (end - start) + text[end:]
