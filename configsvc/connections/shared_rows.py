"""A job's query may also get the rows for all jobs, so a sync leaves none that newly contradicts the job's context."""

from collections.abc import Mapping

from configsvc.connections.feed_plan import Feed, Wanted, about
from configsvc.connections.tables import ContextTable, Place, Row
from configsvc.model.problems import Problem, refuse_errors

Rows = Mapping[Place, list[Row]]


def settled(table: ContextTable, feed: Feed, rows: Rows) -> tuple[Feed, list[Place]]:
    """The feed with the shared rows that are out of date, and the shared rows to delete. Raises Refusal."""
    contexts: dict[Place, str | None] = dict.fromkeys(feed.nulls)
    contexts |= {place: wanted.text for place, wanted in feed.rows.items() if wanted.text is not None}
    readers: dict[Place, list[Place]] = {}
    for place in contexts:
        if wider := _shared_rows(table.held(place), rows):
            readers.setdefault(wider[0], []).append(place)
    at_odds = {
        shared: places
        for shared, places in readers.items()
        if any(_values(rows, shared) != {contexts[place]} for place in places)
    }
    of_groups, prune, job_wins = feed.sharing
    current = of_groups({shared.key for shared in at_odds}) if of_groups and at_odds else {}
    updates: dict[Place, Wanted] = {}
    doomed, problems = [], []
    for shared, places in at_odds.items():
        ours = Place(places[0].project, "", "", "", shared.key)
        may_change = of_groups is not None and table.held(ours) == shared
        new = current.get(shared.key) if may_change else None
        after = {new.text} if new else _values(rows, shared)
        misled = [
            place
            for place in places
            if after != {contexts[place]}
            and not _is_shielded(table.held(place), contexts[place], shared, rows, job_wins)
        ]
        if misled and prune and may_change and len(_shared_rows(table.held(misled[0]), rows)) == 1:
            doomed.append(shared)
        elif misled:
            problems.append(_misled(misled[0], contexts[misled[0]] is None))
        elif new and after != _values(rows, shared):
            updates[ours] = new
    refuse_errors(problems)
    covers = feed.covers
    return feed._replace(rows={**feed.rows, **updates}, covers=lambda place: covers(place) or place in updates), doomed


def _values(rows: Rows, place: Place) -> set[str | None]:
    return {row.value for row in rows.get(place, ())}


def _shared_rows(place: Place, rows: Rows) -> list[Place]:
    """Those that a job's query may get beside this row, the most specific first."""
    wider = (Place(p, "", "", c, place.key) for p in (place.project, "") for c in (place.customer, ""))
    return [shared for shared in dict.fromkeys(wider) if place.job and shared in rows]


def _is_shielded(place: Place, text: str | None, shared: Place, rows: Rows, job_wins: bool) -> bool:
    """A job whose own row differs from the shared one already has a query that prefers it."""
    if text is None:
        return _values(rows, place) == {None}
    own = _values(rows, place) or _values(rows, place._replace(job_instance=""))
    return job_wins or bool(own - _values(rows, shared))


def _misled(place: Place, is_null: bool) -> Problem:
    remedy = "sync every job with --prune, which deletes the project's shared row, or delete the row by hand."
    if is_null:
        message = "It is null, but a row for all jobs would give the job a value."
        return about(place, "shared-row", message, f"Give it a value, or {remedy}")
    message = "A row for all jobs has another value, and the job may get either."
    return about(place, "shared-row", message, f"Add --job-wins if its query prefers its own row. Else {remedy}")
