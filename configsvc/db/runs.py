"""Record and find a project's runs. The work of a query does not grow with the number of runs.

Each index for a filter ends with the environment, whether the run is a failure, and its start. A list is merged from
the newest runs of each such range, so a few indexes serve every combination of filters and every scope.
"""

import builtins
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import product
from math import prod
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, Connection, Select, bindparam, select

from configsvc.db import run_retention
from configsvc.db.audit import add_entries
from configsvc.db.failed_run_events import queue_failures
from configsvc.db.rollout_runs import RolloutRuns, unnoticed_losses
from configsvc.db.rollouts import RolloutLog
from configsvc.db.run_reports import ReportWriter, revision_with_digest
from configsvc.db.run_rows import SUMMARY, recorded_run, series_of
from configsvc.db.tables import run_settings, runs
from configsvc.db.transactions import Transactions
from configsvc.model.access import AuditEntry, Grant
from configsvc.model.runs import SUCCEEDED, RecordedRun, RunDetails, RunQuery, RunReport

_MAX_RANGES = 2000
_BATCH_SIZE = 500
_EARLIEST = datetime.min.replace(tzinfo=UTC)


class StoredRun(NamedTuple):
    run: RecordedRun
    details: str | None


class Runs:
    def __init__(self, transactions: Transactions, project: str) -> None:
        self._transactions = transactions
        self._project = project

    def record(
        self,
        reports: Collection[RunReport],
        actor: str,
        now: datetime,
        encode: Callable[[RunDetails], str],
        then: Callable[[Connection, builtins.list[RecordedRun]], None] | None = None,
    ) -> None:
        """Write the reports. `then` is called in the same transaction, with the runs as they are stored."""
        with self._transactions.writing() as connection:
            writer = ReportWriter(self._transactions.backend, connection, self._project, actor, now, encode)
            recorded = writer.write(reports)
            if then:
                then(connection, recorded)

    def outcomes(self, actor: str, ids: Collection[str]) -> dict[str, str]:
        """Return the stored outcome of each of these runs that the actor has reported."""
        own = select(runs.c.id, runs.c.outcome).filter_by(project=self._project, actor=actor)
        with self._transactions.reading() as connection:
            return {row.id: row.outcome for row in connection.execute(own.where(runs.c.id.in_(ids)))}

    def clean_up(self, now: datetime, marks_lost: bool = True, delay: timedelta = timedelta(0)) -> bool:
        """Mark a batch of runs as lost and delete a batch of old ones. Return whether more may be left.

        Nothing is written until some of that work has been due for `delay`.
        """
        project, due = self._project, now - delay
        with self._transactions.reading() as connection:
            has_lost = marks_lost and bool(connection.scalar(run_retention.overdue(project, due).limit(1)))
            if not has_lost and not connection.scalar(run_retention.expired(connection, project, due).limit(1)):
                return False
        with self._transactions.writing() as connection:
            lost_at = unnoticed_losses(connection, project, due) if has_lost else {}
            lost = run_retention.mark_lost(connection, project, due, _BATCH_SIZE) if has_lost else []
            queue_failures(self._transactions.backend, connection, project, lost, now)
            RolloutRuns(RolloutLog(self._transactions.backend, connection, project), lambda: now).follow(lost, lost_at)
            return _BATCH_SIZE in (len(lost), run_retention.prune(connection, project, now, _BATCH_SIZE))

    def list(self, query: RunQuery, within: Grant, now: datetime) -> builtins.list[RecordedRun]:
        """Return the newest matching runs within a scope, which must include the names in the query."""
        found = select(*SUMMARY).where(runs.c.project == self._project, *_by_group(within))
        if query.until:
            found = found.where(runs.c.started <= query.until)
        recent = found.where(runs.c.started >= query.since) if query.since else found
        wanted, is_overdue = _wanted_names(query, within), runs.c.lost_at < now
        with self._transactions.snapshot() as connection:
            if query.parent:
                children = recent.where(runs.c.parent == query.parent, *_among(wanted))
                children = children.where((runs.c.is_failure == 1) | is_overdue) if query.failed else children
                rows = connection.execute(children.order_by(runs.c.started.desc()).limit(query.limit)).all()
            else:
                rows = self._newest(connection, found, wanted, query)
                if query.failed:
                    rows = [*rows, *connection.execute(recent.where(is_overdue, *_among(wanted)))]
        return [recorded_run(row._mapping, now) for row in _newest_first(rows, query.limit)]

    def starting_with(self, prefix: str, within: Grant, now: datetime) -> builtins.list[StoredRun]:
        """Return up to two runs within a scope whose IDs start with these hexadecimal digits."""
        found = select(runs).where(runs.c.project == self._project, runs.c.id.between(prefix, prefix.ljust(16, "f")))
        found = found.where(*within_scope(within)).order_by(runs.c.id)
        with self._transactions.reading() as connection:
            rows = connection.execute(found.limit(2)).all()
        return [StoredRun(recorded_run(row._mapping, now), row.details) for row in rows]

    def last_success(self, run: RecordedRun, now: datetime) -> StoredRun | None:
        """Return the newest success of the same selection that started before a run, or else the newest other one."""
        others = select(runs).filter_by(series=series_of(run), project=self._project, outcome=SUCCEEDED)
        newest = others.where(runs.c.id != run.id).order_by(runs.c.started.desc()).limit(1)
        with self._transactions.reading() as connection:
            before = connection.execute(newest.where(runs.c.started <= run.started)).first()
            row = before or connection.execute(newest).first()
        return StoredRun(recorded_run(row._mapping, now), row.details) if row else None

    def revision_with(self, digest: str) -> int | None:
        with self._transactions.reading() as connection:
            return revision_with_digest(connection, self._project, digest)

    def days_kept(self) -> int:
        with self._transactions.reading() as connection:
            return run_retention.days_kept(connection, self._project)

    def keep(self, days: int, entry: AuditEntry) -> None:
        backend = self._transactions.backend
        setting = backend.insert(run_settings).values(project=self._project, days=days)
        with self._transactions.writing() as connection:
            connection.execute(setting.on_conflict_do_update(index_elements=["project"], set_={"days": days}))
            add_entries(backend, connection, self._project, [entry])

    def _newest(
        self, connection: Connection, found: Select[Any], wanted: dict[str, Sequence[Any]], query: RunQuery
    ) -> Sequence[Any]:
        """Merge the newest rows of each range of an index."""
        ranges = {"is_failure": [1] if query.failed else [0, 1], **wanted}
        if "folded_environment" not in ranges:
            own = runs.c.project == self._project
            ranges["folded_environment"] = builtins.list(_distinct(connection, runs.c.folded_environment, own))
        # A scope with very many names is a filter on the rows of a wider range.
        for name in sorted(ranges.keys() & {"job", "customer"}, key=lambda name: -len(ranges[name])):
            if prod(map(len, ranges.values())) > _MAX_RANGES and len(ranges[name]) > 1:
                found = found.where(*_among({name: ranges.pop(name)}))
        found = found.where(*(runs.c[name] == bindparam(name) for name in ranges))
        found = found.where(runs.c.started >= bindparam("since")).order_by(runs.c.started.desc()).limit(query.limit)
        rows: Sequence[Any] = []
        for values in product(*ranges.values()):
            since = rows[-1].started if len(rows) == query.limit else query.since or _EARLIEST
            more = connection.execute(found, dict(zip(ranges, values, strict=True), since=since))
            rows = _newest_first([*rows, *more], query.limit)
        return rows


def projects_with_runs(transactions: Transactions) -> list[str]:
    with transactions.reading() as connection:
        return list(_distinct(connection, runs.c.project))


def within_scope(within: Grant) -> list[ColumnElement[bool]]:
    """Return conditions that keep the runs within a scope."""
    return [*_among(_wanted_names(RunQuery(), within)), *_by_group(within)]


def _distinct(connection: Connection, column: Column[str], *conditions: ColumnElement[bool]) -> Iterator[str]:
    """Yield a column's values by skipping through its index. DISTINCT would read every entry."""
    following = select(column).where(*conditions, column > bindparam("last")).order_by(column).limit(1)
    last: str | None = ""
    while last := connection.scalar(following, {"last": last}):
        yield last


def _wanted_names(query: RunQuery, within: Grant) -> dict[str, Sequence[Any]]:
    """Return the values that the query or the scope allows in each column that it restricts."""
    environments = [query.environment] if query.environment else within.environments
    names = {
        "folded_environment": [name.casefold() for name in environments],
        "job": [query.job] if query.job else within.jobs,
        "instance": [query.instance] if query.instance else [],
        "customer": [query.customer] if query.customer else within.customers,
    }
    return {column: sorted(set(values)) for column, values in names.items() if values}


def _among(wanted: dict[str, Sequence[Any]]) -> list[ColumnElement[bool]]:
    """Return conditions that only filter rows. The empty suffix keeps the database from choosing their index."""
    return [runs.c[column].concat("").in_(values) for column, values in wanted.items()]


def _by_group(within: Grant) -> list[ColumnElement[bool]]:
    """Hide the runs that asked by group from a caller who is limited to jobs or customers, and so may not."""
    return [runs.c.groups == "[]"] if within.is_narrow else []


def _newest_first(rows: Sequence[Any], limit: int) -> list[Any]:
    return sorted(rows, key=lambda row: (row.started, row.id), reverse=True)[:limit]
