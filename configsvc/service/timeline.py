"""Changes, which have a time, and counted entries, which have only a minute, in one order."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta

from configsvc.model.access import COUNTED_ACTIONS, AuditEntry, AuditQuery

_MOST_IN_A_MINUTE = 10_000


def newest(query: AuditQuery, find: Callable[[AuditQuery], list[AuditEntry]]) -> list[AuditEntry]:
    """A counted entry is as late in its minute as it can be: before the push that replaced its revision, else last."""
    entries = find(query)
    is_cut = bool(entries) and len(entries) == query.limit
    edge = entries[-1].time if is_cut else query.since
    if edge and (is_cut or edge != _minute(edge)) and not (query.until and query.until < edge):
        # The counted entries of that minute are stored as if they came before the edge.
        rest = find(query._replace(since=_minute(edge), until=edge, limit=_MOST_IN_A_MINUTE))
        entries = [entry for entry in entries if entry.time > edge]
        entries += [e for e in rest if e.action in COUNTED_ACTIONS or not query.since or e.time >= query.since]
    pushes: defaultdict[datetime, dict[int, datetime]] = defaultdict(dict)
    for entry in entries:
        if entry.action in ("push", "rollback") and entry.revision:
            pushes[_minute(entry.time)][entry.revision] = entry.time

    def place(entry: AuditEntry) -> tuple[datetime, bool, int]:
        if entry.action not in COUNTED_ACTIONS:
            return entry.time, True, 0
        later = (time for number, time in pushes[entry.time].items() if entry.revision and number > entry.revision)
        return min(later, default=entry.time + timedelta(minutes=1, microseconds=-1)), False, entry.revision or 0

    return sorted(entries, key=place, reverse=True)[: query.limit]


def _minute(time: datetime) -> datetime:
    return time.replace(second=0, microsecond=0)
