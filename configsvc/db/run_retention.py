"""Mark runs as lost, and delete old ones, in small batches. Rows that another transaction has locked are skipped.

An old run that is still its job's last success is flagged as kept, so that later batches do not read it again.
So is its last success without a rollout, which decides whether a failure pauses that rollout.
"""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, delete, exists, literal_column, select, update

from configsvc.db.queries import batches
from configsvc.db.run_rows import SUMMARY, recorded_run
from configsvc.db.tables import rollout_runs, run_settings, runs
from configsvc.model.runs import KEEP_DAYS, LOST, SUCCEEDED, RecordedRun


def days_kept(connection: Connection, project: str) -> int:
    days: int | None = connection.scalar(select(run_settings.c.days).filter_by(project=project))
    return days or KEEP_DAYS


def overdue(project: str, now: datetime) -> Select[Any]:
    """Select the IDs of the running jobs that should have reported by now."""
    return select(runs.c.id).where(runs.c.project == project, runs.c.lost_at < now).order_by(runs.c.lost_at)


def mark_lost(connection: Connection, project: str, now: datetime, limit: int) -> list[RecordedRun]:
    """Mark up to `limit` runs whose report is overdue, and return them."""
    found = overdue(project, now).with_only_columns(*SUMMARY).limit(limit)
    rows = connection.execute(found.with_for_update(skip_locked=True)).mappings().all()
    marking = update(runs).where(_among(project, [row["id"] for row in rows]))
    connection.execute(marking.values(outcome=LOST, is_failure=1, lost_at=None))
    return [recorded_run(row, now) for row in rows]


def expired(connection: Connection, project: str, now: datetime) -> Select[Any]:
    """Select the IDs of the ended runs that are too old, and that pruning has not looked at."""
    is_old = runs.c.started < now - timedelta(days=days_kept(connection, project))
    return select(runs.c.id).filter_by(project=project, is_kept=0, lost_at=None).where(is_old).order_by(runs.c.started)


def prune(connection: Connection, project: str, now: datetime, limit: int) -> int:
    """Delete or keep up to `limit` old runs, and return how many it looked at."""
    ids = connection.scalars(expired(connection, project, now).limit(limit).with_for_update(skip_locked=True)).all()
    later, theirs, own = runs.alias(), rollout_runs.alias(), rollout_runs.alias()
    is_shared = exists().where(own.c.project == project, own.c.run == runs.c.id, own.c.rollout == theirs.c.rollout)
    has_other_rollout = exists().where(
        theirs.c.project == project, theirs.c.run == later.c.id, ~is_shared.correlate(runs, theirs)
    )
    is_replaced = exists().where(
        later.c.series == runs.c.series,
        later.c.project == project,
        later.c.outcome == SUCCEEDED,
        later.c.started > runs.c.started,
        ~has_other_rollout.correlate(later, runs),
    )
    deleting = delete(runs).where(_among(project, ids), (runs.c.outcome != SUCCEEDED) | is_replaced)
    deleted = connection.scalars(deleting.returning(runs.c.id)).all()
    connection.execute(delete(rollout_runs).where(rollout_runs.c.project == project, rollout_runs.c.run.in_(deleted)))
    connection.execute(update(runs).where(_among(project, ids)).values(is_kept=1))
    return len(ids)


def release_last_successes(connection: Connection, project: str, series: Collection[str]) -> None:
    """Let pruning look again at the kept runs of these series, which have a new success."""
    # A partial index is used only if the statement has its condition as a literal.
    kept = select(runs.c.id).where(runs.c.project == project, runs.c.is_kept == literal_column("1"))
    for batch in batches(series):
        if ids := connection.scalars(kept.where(runs.c.series.in_(batch)).with_for_update(skip_locked=True)).all():
            connection.execute(update(runs).where(_among(project, ids)).values(is_kept=0))


def _among(project: str, ids: Collection[str]) -> ColumnElement[bool]:
    return (runs.c.project == project) & runs.c.id.in_(ids)
