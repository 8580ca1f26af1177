"""Read the histories of a project's rollouts."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, select, union

from configsvc.db.queries import batches
from configsvc.db.tables import rollout_pauses, rollout_successes, rollout_versions
from configsvc.model.rollout_progress import PUBLISHED, RolloutHistory, RolloutVersion, Successes
from configsvc.model.rollouts import Pause

_version = rollout_versions.c


def read_histories(
    connection: Connection, project: str, *conditions: ColumnElement[bool]
) -> dict[str, list[RolloutHistory]]:
    """Return the histories of the matching versions, by the case-folded name of their environment."""
    query = select(rollout_versions).where(_version.project == project, *conditions).order_by(_version.position)
    grouped: dict[tuple[str, str, str], list[Any]] = {}
    for row in connection.execute(query):
        key = row.folded_environment, row.name, row.rollout
        grouped[key] = grouped.pop(key, [])  # This moves it to the end.
        grouped[key].append(row)
    ids = {id for _, _, id in grouped}
    pauses, successes = _pauses(connection, project, ids), _successes(connection, project, ids)
    found = defaultdict(list)
    for (environment, name, id), rows in grouped.items():
        state = PUBLISHED if any(row.state == PUBLISHED for row in rows) else rows[-1].state
        versions = tuple(RolloutVersion(name, row.digest, row.values_digest, row.start) for row in rows)
        found[environment].append(RolloutHistory(id, name, state, versions, tuple(pauses[id]), tuple(successes[id])))
    return dict(found)


def has_progress(project: str) -> ColumnElement[bool]:
    """Match the versions under each name that has had a pause or a success. No others can be held up or let go."""
    ids = union(*(select(table.c.rollout).filter_by(project=project) for table in (rollout_pauses, rollout_successes)))
    other = rollout_versions.alias()
    return _version.name.in_(select(other.c.name).where(other.c.project == project, other.c.rollout.in_(ids)))


def _pauses(connection: Connection, project: str, ids: Collection[str]) -> dict[str, list[Pause]]:
    query = select(rollout_pauses).filter_by(project=project).order_by(rollout_pauses.c.number)
    found = defaultdict(list)
    for batch in batches(ids):
        for row in connection.execute(query.where(rollout_pauses.c.rollout.in_(batch))):
            found[row.rollout].append(Pause(row.paused, row.resumed, row.run, row.stages))
    return found


def _successes(connection: Connection, project: str, ids: Collection[str]) -> dict[str, list[Successes]]:
    query = select(rollout_successes).filter_by(project=project).order_by(rollout_successes.c.time)
    times = defaultdict(list)
    for batch in batches(ids):
        for row in connection.execute(query.where(rollout_successes.c.rollout.in_(batch))):
            times[row.rollout, row.values_digest, row.stages].append(row.time)
    found = defaultdict(list)
    for (id, values, stages), own in sorted(times.items()):
        found[id].append(Successes(values, stages, tuple(own)))
    return found
