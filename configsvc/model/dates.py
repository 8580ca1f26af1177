"""Parse dates and times in the formats that people use. An ambiguous date is refused."""

import re
from contextlib import suppress
from datetime import date, datetime, time

from configsvc.model.problems import BadValue

_DAY_PATTERNS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d")
_OFFSET = r"[+-]\d\d(?::?[0-5]\d){0,2}"
_TIME = rf"(?i)(?:,?\s+|T)(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*([ap]m)?\s*(Z|UTC|GMT|{_OFFSET})?$"
_ISO = rf"\d{{4}}-?\d\d-?\d\d( \d\d|(T\d\d|[Tt ]\d\d:?\d\d(:?\d\d([.,:]\d+)?)?)( ?(Z|{_OFFSET}))?)?"
_JAVA = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) ([A-Z][a-z]{2} +\d\d?) (\d\d:\d\d:\d\d) (\S+) (\d{4})"
"""What Java's Date.toString prints, as does the `date` command."""
_MAX_LENGTH = 100


def read_datetime(text: str, pattern: str | None) -> datetime | None:
    """Parse a date and time, or return None if the text is not one.

    The variable's own pattern is tried first, and then ISO 8601, unless the two could be confused.
    """
    if len(text) > _MAX_LENGTH:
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
    if java := re.fullmatch(_JAVA, text):
        text = f"{java[1]} {java[4]} {java[2]} {_clear_zone(java[3])}"
    clock = re.search(_TIME, text)
    day = _read_day(text[: clock.start()] if clock else text)
    moment = _read_time(*clock.groups()) if clock else time()
    return datetime.combine(day, moment) if day and moment else None


def from_iso(text: str) -> datetime:
    """Parse ISO 8601 strictly. Raises ValueError.

    Python alone reads 10.30 as 10:00:00.3 and 10-15 as a zone, and skips the p of 10:30pZ.
    """
    if not re.fullmatch(_ISO, text):
        raise ValueError
    return datetime.fromisoformat(text)


def usable_pattern(pattern: str) -> bool:
    """Return whether strptime can read back a date written with this pattern, which must include the year."""
    sample = datetime.fromisoformat("2026-11-23T14:15:16+00:00")
    try:
        return datetime.strptime(sample.strftime(pattern), pattern).year == sample.year
    except (ValueError, re.error):
        return False


def _clear_zone(zone: str) -> str:
    """Return UTC or an offset. An abbreviation such as CST or IST stands for several zones."""
    if found := re.fullmatch(rf"UTC|GMT|(?:GMT)?({_OFFSET})", zone):
        return found[1] or zone
    hint = "Write it as YYYY-MM-DD HH:MM:SS. In Java, format the date with yyyy-MM-dd HH:mm:ss."
    raise BadValue("ambiguous-date", "The time zone is an abbreviation, which can mean more than one offset.", hint)


def _read_day(text: str) -> date | None:
    words = " ".join(re.split(r"[\s,./-]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text)))
    candidates = set()
    for pattern in _DAY_PATTERNS:
        with suppress(ValueError):
            candidates.add(datetime.strptime(words, pattern).date())
    if len(candidates) > 1 or re.fullmatch(r"\d\d? (\d\d?|[A-Za-z]+) \d\d", words):
        raise BadValue(
            "ambiguous-date",
            "The date can be read in more than one way.",
            'Write it as YYYY-MM-DD, or give its strptime pattern in the schema, such as format: "%d/%m/%y".',
        )
    return next(iter(candidates), None)


def _read_time(hours: str, rest: str, am_pm: str | None, zone: str | None) -> time | None:
    hour = int(hours)
    if am_pm:
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + (12 if am_pm.lower() == "pm" else 0)
    try:
        return time.fromisoformat(f"{hour:02}{rest}{'Z' if zone and zone.isalpha() else zone or ''}")
    except ValueError:
        return None
