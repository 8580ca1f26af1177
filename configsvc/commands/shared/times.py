"""Parse times and durations as people type them on a command line."""

import re
from datetime import UTC, datetime, time, timedelta

from configsvc.model.dates import read_datetime
from configsvc.model.problems import BadValue, Problem, Refusal, Status

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365 * 86400}


def read_moment(text: str, *, end: bool) -> datetime | None:
    """Parse a time, or return None if the text is not one.

    The time is local unless it has a zone. A date alone means the start of that day, or with `end` its end.
    """
    try:
        moment = None if text.isdigit() else read_datetime(text, None)
    except BadValue as failure:
        raise Refusal(failure.problem._replace(hint="Write it as 2026-12-30 03:00.")) from None
    if moment is None or not 1970 < moment.year < 9999:
        return None
    if end and ":" not in text:
        moment = datetime.combine(moment, time.max)
    elif end and not moment.microsecond:
        moment = moment.replace(microsecond=time.max.microsecond)  # The log shows a revision's time cut to seconds.
    return moment.astimezone()


def read_now(text: str) -> datetime:
    """Parse the time to preview, or raise Refusal. A duration such as `+6h` counts from the present."""
    ahead = read_duration(text.strip().removeprefix("+")) if text.strip().startswith("+") else None
    if ahead is not None and ahead.days < 365 * 1000:
        return datetime.now(UTC) + ahead
    if moment := read_moment(text.strip(), end=False):
        return moment.astimezone(UTC)
    hint = "Write it as 2027-01-09T02:00Z, as 2027-01-09 03:00 in local time, or as +6h."
    raise Refusal(Problem("bad-time", "The time to preview is not a valid time.", hint, status=Status.USAGE))


def time_of(at: str | None, present: datetime) -> datetime:
    """Return the time at which `--at` reads rollouts. A later time than the present must not begin a stage early."""
    moment = read_moment(at.removeprefix("@"), end=True) if at else None
    return min(moment, present) if moment else present


def read_duration(text: str) -> timedelta | None:
    """Parse a duration such as `90s`, `15m`, `24h` or `30d`, or return None if the text is not one."""
    found = re.fullmatch(r"([0-9]{1,6}) ?([smhdwy])", text.strip().lower())
    return timedelta(seconds=int(found[1]) * _SECONDS[found[2]]) if found else None
