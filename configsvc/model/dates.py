"""Dates and times as people spell them. A spelling with one meaning is read; one with two is refused."""

import re
from contextlib import suppress
from datetime import date, datetime, time

from configsvc.model.problems import BadValue

_DAY_PATTERNS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d")
_OFFSET = r"[+-]\d\d(?::?[0-5]\d){0,2}"
_CLOCK = rf"(?i)(?:,?\s+|T)(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*([ap]m)?\s*(Z|UTC|GMT|{_OFFSET})?$"
_ISO = rf"\d{{4}}-?\d\d-?\d\d( \d\d|(T\d\d|[Tt ]\d\d:?\d\d(:?\d\d([.,:]\d+)?)?)( ?(Z|{_OFFSET}))?)?"
_LONGEST = 100


def read_datetime(text: str, pattern: str | None) -> datetime | None:
    """None if the text is no date. A variable's own pattern comes first, then ISO 8601 unless they look alike."""
    if len(text) > _LONGEST:
        return None
    if pattern:
        with suppress(ValueError):
            return datetime.strptime(text, pattern)
    has_day_before_month = re.match(r"%Y\W?%d", pattern or "")
    if not has_day_before_month:
        with suppress(ValueError):
            return from_iso(text)
    if pattern:
        return None
    clock = re.search(_CLOCK, text)
    day = _read_day(text[: clock.start()] if clock else text)
    moment = _read_clock(*clock.groups()) if clock else time()
    return datetime.combine(day, moment) if day and moment else None


def from_iso(text: str) -> datetime:
    """Raises ValueError. Python alone reads 10.30 as 10:00:00.3 and 10-15 as a zone, and skips the p of 10:30pZ."""
    if not re.fullmatch(_ISO, text):
        raise ValueError
    return datetime.fromisoformat(text)


def usable_pattern(pattern: str) -> bool:
    """Whether strptime reads back the day that it writes with this pattern, which needs at least a year."""
    sample = datetime.fromisoformat("2026-11-23T14:15:16+00:00")
    try:
        return datetime.strptime(sample.strftime(pattern), pattern).year == sample.year
    except (ValueError, re.error):
        return False


def _read_day(text: str) -> date | None:
    words = " ".join(re.split(r"[\s,./-]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text)))
    meanings = set()
    for pattern in _DAY_PATTERNS:
        with suppress(ValueError):
            meanings.add(datetime.strptime(words, pattern).date())
    if len(meanings) > 1 or re.fullmatch(r"\d\d? (\d\d?|[A-Za-z]+) \d\d", words):
        raise BadValue(
            "ambiguous-date",
            "The date can be read in more than one way.",
            'Write it as YYYY-MM-DD, or give its strptime pattern in the schema, such as format: "%d/%m/%y".',
        )
    return next(iter(meanings), None)


def _read_clock(hours: str, rest: str, half: str | None, zone: str | None) -> time | None:
    hour = int(hours)
    if half:
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + (12 if half.lower() == "pm" else 0)
    try:
        return time.fromisoformat(f"{hour:02}{rest}{'Z' if zone and zone.isalpha() else zone or ''}")
    except ValueError:
        return None
