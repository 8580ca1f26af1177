"""Find the revision that was the head at a time, although wrong clocks may have dated some revisions.

The revisions' numbers give their true order. A time that lies in the future, or that contradicts its neighbours, is not
trusted, and is estimated from theirs. Only a fixed number of revisions are read, however long the history is.
"""

from datetime import datetime, timedelta
from itertools import pairwise

from sqlalchemy import Connection, func, select, update

from configsvc.db.tables import audit, projects, revisions

_NEIGHBOURS = 5
_JUST_NOW = timedelta(seconds=10)
"""How long a command may take to arrive with the current time."""

_Dated = tuple[int, datetime]
"""A revision's number and its time."""

_row = revisions.c


def number_at(connection: Connection, project: str, time: datetime, now: datetime) -> int:
    """Return the number of the revision that was the head at a time, or 0 if nothing was published by then."""
    dated = _around(connection, project, time, now)
    past = [item for item in dated if item[1] <= now]
    # If all are in the future and some are before the time that is asked for, the clock that is wrong is the reader's.
    trusted = _in_order(past if past or all(time < when for _, when in dated) else dated)
    if not trusted:
        return dated[-1][0] if dated and time >= now - _JUST_NOW else 0
    times = dict(trusted)
    for (first, start), (last, end) in pairwise(trusted):
        times |= {n: start + (end - start) * ((n - first) / (last - first)) for n, _ in dated if first < n < last}
    last, start = trusted[-1]
    estimate = max(min(start + (now - start) / 2, now - _JUST_NOW), start + timedelta.resolution)
    times |= {number: estimate for number, _ in dated if number > last}
    return max((number for number, when in times.items() if when <= time), default=0)


def _around(connection: Connection, project: str, time: datetime, now: datetime) -> list[_Dated]:
    """List the revisions dated just before and after a time (or the head) and their neighbours, by number."""
    numbers = select(_row.number).where(_row.project == project).limit(1)
    before = numbers.where(_row.time <= time).order_by(_row.time.desc(), _row.number.desc())
    after = numbers.where(_row.time > time, _row.time <= now).order_by(_row.time, _row.number)
    head = select(projects.c.head).where(projects.c.name == project)
    found: dict[int, datetime] = {}
    for middle in filter(None, {connection.scalar(before), connection.scalar(after) or connection.scalar(head)}):
        is_near = _row.number.between(middle - _NEIGHBOURS, middle + _NEIGHBOURS)
        found.update(connection.execute(select(_row.number, _row.time).where(_row.project == project, is_near)).all())
    return sorted(found.items())


def _in_order(dated: list[_Dated]) -> list[_Dated]:
    """Return the longest series whose times never decrease. A tie goes to the one that spans the least time."""

    def score(series: list[_Dated]) -> tuple[int, timedelta]:
        return len(series), series[0][1] - series[-1][1]

    best: list[list[_Dated]] = []
    for item in dated:
        best.append([*max((series for series in best if series[-1][1] <= item[1]), key=score, default=[]), item])
    return max(best, key=score, default=[])


def restore_own_times(connection: Connection) -> None:
    """Reset revisions to their audited push time. Before format 0005, each took its parent's time if that was later."""
    entry = audit.c
    pushes = select(entry.project, entry.revision, func.min(entry.time)).where(entry.action.in_(["push", "rollback"]))
    for project, number, time in connection.execute(pushes.group_by(entry.project, entry.revision)).all():
        is_later = (_row.project == project) & (_row.number == number) & (_row.time > time)
        connection.execute(update(revisions).where(is_later).values(time=time))
