"""Link runs to the rollouts whose values they got, count their successes, and pause a rollout after a failure.

All of it happens in the transaction that records the runs, and repeating it is harmless.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, case, exists, func, select

from configsvc.db.access import renew_stamp
from configsvc.db.queries import batches
from configsvc.db.rollouts import RolloutLog, StoredVersion
from configsvc.db.run_rows import series_of
from configsvc.db.tables import access, rollout_runs, runs
from configsvc.model.access import AuditEntry
from configsvc.model.data import Data
from configsvc.model.rollout_progress import DRAFT, PAUSE_ACTION, RolloutHistory, RunCounts
from configsvc.model.rollouts import Pause
from configsvc.model.runs import FAILED, LOST, REFUSED, RUNNING, SUCCEEDED, RecordedRun

_link = rollout_runs.c


class Received(NamedTuple):
    """A rollout whose values a run got."""

    stored: StoredVersion
    stages: int
    """The number of stages that had begun."""
    from_files: bool = False
    """Whether the run read the files of the workspace in which the store is embedded."""


class RolloutRuns:
    def __init__(self, log: RolloutLog, clock: Callable[[], datetime]) -> None:
        self._log = log
        self._connection = log.connection
        self._project = log.project
        self._clock = clock

    def link(self, received: Mapping[str, Sequence[Received]]) -> None:
        """Record what each run got, by its ID. Its first report decides, since the files may change while it runs."""
        linked = {row.run for row in self._links(received)}
        new = [(run, one) for run, own in received.items() if run not in linked for one in own]
        ids = {key: self._id_of(*key) for key in dict.fromkeys((one.stored, one.from_files) for _, one in new)}
        rows = (
            {"project": self._project, "run": run, "rollout": ids[one.stored, one.from_files], "stages": one.stages}
            | {"values_digest": one.stored.version.values, "from_files": int(one.from_files)}
            for run, one in new
        )
        for batch in batches(rows):
            self._connection.execute(self._log.backend.insert(rollout_runs).on_conflict_do_nothing(), batch)

    def follow(self, recorded: Collection[RecordedRun], lost_at: Mapping[str, datetime] | None = None) -> None:
        """Act on the outcomes of runs. A pause begins now, or at the time that `lost_at` has for the run."""
        ended = {run.id: run for run in recorded if run.outcome != RUNNING}
        failures, successes = defaultdict(list), defaultdict(list)
        for row in self._links(ended):
            if ended[row.run].outcome == SUCCEEDED:
                successes[row.rollout, row.values_digest, row.stages].append(row.run)
            else:
                failures[row.rollout].append((ended[row.run], bool(row.from_files)))
        for id, failed in failures.items():
            self._pause_after(id, failed, lost_at or {})
        for key, succeeded in successes.items():
            self._count(*key, succeeded)

    def _id_of(self, stored: StoredVersion, from_files: bool) -> str:
        id = self._log.id_of(stored)
        if id and not (from_files and self._log.versions(id)[-1].version != stored.version):
            return id
        return self._log.add(stored, DRAFT, self._clock())

    def _links(self, ids: Collection[str]) -> list[Any]:
        query = select(rollout_runs).filter_by(project=self._project)
        return [row for batch in batches(ids) for row in self._connection.execute(query.where(_link.run.in_(batch)))]

    def _count(self, id: str, values: str, stages: int, succeeded: list[str]) -> None:
        """Store as many successes as the next stage waits for, in any version with these values."""
        schedules = [one.schedule for one in self._log.versions(id) if one.version.values == values]
        needed = {stage.after_successes for schedule in schedules for stage in schedule.stages[stages : stages + 1]}
        if self._log.count_successes(id, values, stages) >= max(needed, default=0):
            return
        self._log.lock()
        before = count = self._log.count_successes(id, values, stages)
        while succeeded and (room := max(needed) - count) > 0:
            self._log.add_successes(id, values, stages, succeeded[:room], self._clock())
            succeeded, count = succeeded[room:], self._log.count_successes(id, values, stages)
        if any(before < number <= count for number in needed):
            renew_stamp(self._connection, self._project)

    def _pause_after(self, id: str, failed: list[tuple[RecordedRun, bool]], lost_at: Mapping[str, datetime]) -> None:
        if len(self._log.versions(id)[-1].schedule.stages) < 2:
            return
        self._log.lock()
        current = self._log.versions(id)[-1]
        history = next(h for h in self._log.histories(current.environment, current.version.name) if h.id == id)
        for run, from_files in sorted(failed, key=lambda pair: (lost_at.get(pair[0].id, pair[0].started), pair[0].id)):
            if _started_after_pauses(history, run) and self._succeeded_before(run, id, from_files):
                time = lost_at.get(run.id) or self._clock()
                begun = current.schedule.stages_begun(time, history.progress(current.version.values))
                if begun < len(current.schedule.stages) and not current.schedule.has_ended(time):
                    detail: dict[str, Data] = {"rollout": history.name, "run": run.id, "outcome": run.outcome}
                    detail["status"] = run.status
                    selection = current.environment, run.job, run.instance, run.customer
                    entry = AuditEntry(time, run.actor, PAUSE_ACTION, *selection, run.revision, detail)
                    self._log.pause(history, Pause(time, None, run.id, begun), entry)
                return

    def _succeeded_before(self, run: RecordedRun, id: str, from_files: bool) -> bool:
        """Return whether the last run of the same selection that did not have the rollout succeeded."""
        had_it = exists().where(_link.project == self._project, _link.run == runs.c.id, _link.rollout == id)
        others = select(runs.c.started, runs.c.details).filter_by(series=series_of(run), project=self._project)
        others = others.where(runs.c.started <= run.started, ~had_it).order_by(runs.c.started.desc())
        others = others if from_files else others.where(runs.c.revision.is_not(None))

        def last(outcome: str, *conditions: ColumnElement[bool]) -> datetime | None:
            query = others.where(runs.c.outcome == outcome, *conditions).execution_options(yield_per=10)
            with self._connection.execute(query) as rows:
                return next((row.started for row in rows if not json.loads(row.details or "{}").get("like")), None)

        success = last(SUCCEEDED)
        return bool(success) and not any(last(bad, runs.c.started > success) for bad in (FAILED, REFUSED, LOST))


def _started_after_pauses(history: RolloutHistory, run: RecordedRun) -> bool:
    """Return whether a run started after every pause had ended. Whoever resumes also answers for the earlier runs."""
    return all(pause.end and pause.end <= run.started for pause in history.pauses)


def unnoticed_losses(connection: Connection, project: str, now: datetime) -> dict[str, datetime]:
    """Return when each overdue run with a rollout was lost, if no server can have given out a later stage since.

    Without a server, whoever reads the progress marks these first, so their pauses can begin at those times.
    """
    has_rollout = exists().where(_link.project == project, _link.run == runs.c.id)
    query = select(runs.c.id, runs.c.lost_at).where(runs.c.project == project, runs.c.lost_at < now, has_rollout)
    return dict(connection.execute(query.where(~exists().where(access.c.project == project))).all())


def count_runs(
    connection: Connection, project: str, id: str, now: datetime, *conditions: ColumnElement[bool]
) -> RunCounts:
    outcome = case((runs.c.lost_at < now, LOST), else_=runs.c.outcome).label("outcome")
    linked = rollout_runs.join(runs, (runs.c.project == _link.project) & (runs.c.id == _link.run))
    own = select(outcome).select_from(linked).where(_link.project == project, _link.rollout == id, *conditions)
    column = own.subquery().c.outcome
    counts = Counter[str](dict(connection.execute(select(column, func.count()).group_by(column)).all()))
    return RunCounts(counts[RUNNING], counts[SUCCEEDED], counts[FAILED] + counts[REFUSED] + counts[LOST])
