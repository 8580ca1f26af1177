"""Write runners' reports to the table of runs, with their audit entries and webhook events.

A report may arrive twice, late or out of order. A run's first end is final, and each audit entry is written once.
"""

import json
import secrets
from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from typing import Any, TypeAlias

from sqlalchemy import Connection, bindparam, func, select, update

from configsvc.db.audit import add_entries
from configsvc.db.backend import Backend
from configsvc.db.failed_run_events import queue_failures
from configsvc.db.queries import batches
from configsvc.db.run_retention import release_last_successes
from configsvc.db.run_rows import SUMMARY, recorded_run, series_of
from configsvc.db.tables import revisions, runs
from configsvc.model.access import AuditEntry
from configsvc.model.problems import Problem, Refusal
from configsvc.model.runs import FAILED, LOST, REFUSED, RUNNING, SUCCEEDED, RecordedRun, RunDetails, RunReport

_Row: TypeAlias = dict[str, Any]

_LOST_AFTER = timedelta(days=1)
"""For a runner that sends no heartbeats."""
_LONGEST = timedelta(days=3650)
_CHANGING = ("revision", "outcome", "is_failure", "status", "started", "milliseconds", "host", "problems", "lost_at")
_UPDATE = (
    update(runs)
    .where(runs.c.project == bindparam("own_project"), runs.c.id == bindparam("own_id"))
    .values(details=func.coalesce(bindparam("new_details", type_=runs.c.details.type), runs.c.details))
)


def revision_with_digest(connection: Connection, project: str, digest: str) -> int | None:
    """Return the newest revision that has exactly these documents."""
    return max(connection.scalars(select(revisions.c.number).filter_by(project=project, digest=digest)), default=None)


class ReportWriter:
    """Writes one actor's reports in the caller's transaction. `encode` turns details into the text that is stored."""

    def __init__(
        self,
        backend: Backend,
        connection: Connection,
        project: str,
        actor: str,
        now: datetime,
        encode: Callable[[RunDetails], str],
    ) -> None:
        self._backend = backend
        self._connection = connection
        self._project = project
        self._actor = actor
        self._now = now
        self._encode = encode
        self._revisions: dict[str, int | None] = {}

    def write(self, reports: Collection[RunReport]) -> list[RecordedRun]:
        """Return the runs as they are stored now, without their details. An earlier end wins over a report here."""
        by_run: dict[str, list[tuple[datetime, RunReport]]] = {}
        for order, report in enumerate(reports):
            # Reports that arrive together keep their order.
            time = self._now + timedelta(microseconds=2 * order)
            by_run.setdefault(report.run or secrets.token_hex(8), []).append((time, self._with_revision(report)))
        # Every writer inserts and then locks in the order of the IDs, so that two cannot deadlock.
        outcomes = {id: self._applied(id, None, by_run[id]) for id in sorted(by_run)}
        inserted = self._insert([row for row, _ in outcomes.values()])
        changed = []
        for stored in self._locked([id for id in outcomes if id not in inserted]):
            row, _ = outcomes[stored["id"]] = self._applied(stored["id"], stored, by_run[stored["id"]])
            if row != stored:
                own = {"own_project": self._project, "own_id": row["id"], "new_details": row["details"]}
                changed.append(own | {name: row[name] for name in _CHANGING})
        if changed:
            self._connection.execute(_UPDATE, changed)
        ended = [row for row, entries in outcomes.values() if any(entry.action == "run" for entry in entries)]
        release_last_successes(self._connection, self._project, {r["series"] for r in ended if not r["is_failure"]})
        add_entries(self._backend, self._connection, self._project, [e for _, new in outcomes.values() for e in new])
        failures = [recorded_run(row, self._now) for row in ended if row["is_failure"]]
        queue_failures(self._backend, self._connection, self._project, failures, self._now)
        return [recorded_run(outcomes[id][0], self._now) for id in by_run]

    def _with_revision(self, report: RunReport) -> RunReport:
        """Give a run that read files the newest revision that has the same documents."""
        digest = report.details and report.details.files
        if report.revision is not None or not digest:
            return report
        if digest not in self._revisions:
            self._revisions[digest] = revision_with_digest(self._connection, self._project, digest)
        return report._replace(revision=self._revisions[digest])

    def _insert(self, rows: list[_Row]) -> set[str]:
        """Insert the runs that are new, and return their IDs."""
        adding = self._backend.insert(runs).on_conflict_do_nothing().returning(runs.c.id)
        return {id for batch in batches(rows) for id in self._connection.scalars(adding, batch)}

    def _locked(self, ids: list[str]) -> list[_Row]:
        found = select(*SUMMARY, runs.c.details.is_not(None).label("has_details")).filter_by(project=self._project)
        return [
            {**row, "details": None}
            for batch in batches(ids)
            for row in self._connection.execute(
                found.where(runs.c.id.in_(batch)).order_by(runs.c.id).with_for_update()
            ).mappings()
        ]

    def _applied(
        self, id: str, stored: _Row | None, reports: list[tuple[datetime, RunReport]]
    ) -> tuple[_Row, list[AuditEntry]]:
        """Return a run's row after its reports, and the audit entries that they add."""
        row, entries = dict(stored) if stored else self._new_row(id, *reports[0]), []
        time, first = reports[0]
        # The end can overtake the start, since it may be sent together with the job's state.
        if stored is None and (first.status is None or (first.run and not first.problems)):
            entries.append(self._audit_entry(time, first._replace(status=None, milliseconds=None)))
        for time, report in reports:
            if (row["series"], row["actor"]) != (series_of(report), self._actor):
                message = f"The run {id} is recorded for another job or another runner."
                raise Refusal(Problem("exists", message, "Give each run a random ID of its own."))
            is_open = row["outcome"] in (RUNNING, LOST)
            if report.details and (is_open or not (row["details"] or row.get("has_details"))):
                row |= {"details": self._encode(report.details), "revision": row["revision"] or report.revision}
            if is_open:
                row |= _progress(row, report, time)
                if report.status is not None:
                    entries.append(self._audit_entry(time + timedelta(microseconds=1), report))
        return row, entries

    def _new_row(self, id: str, time: datetime, report: RunReport) -> _Row:
        given = ("environment", "job", "instance", "customer", "revision", "parent", "line", "host")
        return {name: getattr(report, name) for name in given} | {
            "project": self._project,
            "id": id,
            "folded_environment": report.environment.casefold(),
            "groups": json.dumps(list(report.groups)),
            "series": series_of(report),
            "actor": self._actor,
            "outcome": RUNNING,
            "started": time,
            "milliseconds": 0,
            "is_kept": 0,
            "details": None,
        }

    def _audit_entry(self, time: datetime, report: RunReport) -> AuditEntry:
        names = ("groups", "run", "parent", "line", "overridden", "status", "milliseconds", "problems")
        fields = {name: getattr(report, name) for name in names}
        fields |= {name: list(fields[name]) for name in ("groups", "overridden", "problems")}
        detail = {name: value for name, value in fields.items() if value not in (None, [])}
        action = "run-start" if report.status is None else "run"
        return AuditEntry(time, self._actor, action, *report[:4], report.revision, detail)


def _progress(row: _Row, report: RunReport, time: datetime) -> _Row:
    """Return the columns that a report changes in a run that has not ended."""
    if report.status is None:
        outcome = RUNNING
    else:
        outcome = SUCCEEDED if report.status == 0 else REFUSED if report.problems else FAILED
    milliseconds = min(report.milliseconds or 0, _LONGEST // timedelta(milliseconds=1))
    silence = timedelta(seconds=report.lost_after) if report.lost_after else _LOST_AFTER
    return {
        "outcome": outcome,
        "is_failure": int(outcome in (FAILED, REFUSED)),
        "status": report.status,
        # A report that was delayed makes the start seem later than it was, and never earlier.
        "started": min(row["started"], time - timedelta(milliseconds=milliseconds)),
        "milliseconds": max(row["milliseconds"], milliseconds) if report.status is None else milliseconds,
        "revision": row["revision"] or report.revision,
        "host": row["host"] or report.host,
        "problems": json.dumps(list(report.problems)),
        "lost_at": time + silence if outcome == RUNNING else None,
    }
