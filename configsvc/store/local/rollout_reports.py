"""Find the rollouts whose values reported runs got. Documents are read first, outside the write transaction."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache

from sqlalchemy import Connection

from configsvc.db.database import Database
from configsvc.db.rollout_histories import read_histories
from configsvc.db.rollout_runs import Received, RolloutRuns
from configsvc.db.rollouts import RolloutLog
from configsvc.db.tables import rollout_versions
from configsvc.documents.rollouts import Rollout
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Refusal
from configsvc.model.rollout_progress import EnvironmentProgress
from configsvc.model.rollouts import StagesBegun
from configsvc.model.runs import RecordedRun, RunReport
from configsvc.resolve.plan import Selection
from configsvc.resolve.rollout_progress import progress_of
from configsvc.resolve.rollouts import select_with_rollouts, stages_begun
from configsvc.store.local.rollout_versions import stored_version
from configsvc.store.local.snapshot_cache import open_revision


class ReportedRollouts:
    """What one batch of reports means for rollouts. Reports that name none cost no query."""

    def __init__(
        self,
        database: Database,
        project: str,
        reports: Collection[RunReport],
        clock: Callable[[], datetime],
        files: Callable[[], Snapshot] | None = None,
    ) -> None:
        self._database = database
        self._project = project
        self._reports = reports
        self._clock = clock
        self._files = files
        self._snapshot, self._progress, self._winning = cache(self._open), cache(self._read), cache(self._plan)
        self._revision_with = cache(database.runs(project).revision_with)
        self._now = clock()
        self._received = [self._received_by(report) for report in reports]

    def record(self, connection: Connection, recorded: Sequence[RecordedRun]) -> None:
        """Act on the reports, in the transaction that has written their runs."""
        keys = [report.run or at for at, report in enumerate(self._reports)]
        runs = dict(zip(dict.fromkeys(keys), recorded, strict=True))
        links: dict[str, Sequence[Received]] = {}
        concerned = {}
        for key, report, received in zip(keys, self._reports, self._received, strict=True):
            run = runs[key]
            if report.rollouts or (report.rollouts is None and self._progress(report.environment).rollouts):
                concerned[run.id] = run
            # If an earlier report gave an earlier start, then that one has decided.
            if received and (report.rollouts or run.started >= self._start(report)):
                links.setdefault(run.id, received)
        if concerned:
            log = RolloutLog(self._database.transactions.backend, connection, self._project)
            rollout_runs = RolloutRuns(log, self._clock)
            rollout_runs.link(links)
            rollout_runs.follow(concerned.values())

    def _received_by(self, report: RunReport) -> list[Received]:
        may_have_some = self._progress(report.environment).rollouts if report.rollouts is None else report.rollouts
        if not may_have_some or (report.details and report.details.like):
            return []
        revision, from_files = report.revision, bool(self._files and not report.revision)
        if not (revision or from_files):  # Files count for a named store only if a revision has the same.
            revision = self._revision_with(report.details.files) if report.details and report.details.files else None
        snapshot = self._snapshot(revision) if revision or from_files else None
        if snapshot is None or report.environment.casefold() not in snapshot.environment_names:
            return []
        rollouts = snapshot.rollouts(report.environment)
        counts = self._inferred(report, revision, snapshot) if report.rollouts is None else report.rollouts
        return [
            Received(stored_version(rollouts[name]), count, from_files)
            for name, count in counts.items()
            if name in rollouts and _can_have(report, rollouts[name], count)
        ]

    def _inferred(self, report: RunReport, revision: int | None, snapshot: Snapshot) -> Mapping[str, int]:
        """Work out what a run got from its revision and its start, for a client that does not say."""
        found, rollouts = self._progress(report.environment), snapshot.rollouts(report.environment).values()
        begun = stages_begun(rollouts, self._start(report), lambda rollout: progress_of(found, rollout))
        winning = self._winning(revision, Selection(*report[:4], tuple(report.groups)), begun) if begun.counts else {}
        got = {winning[key] for key in winning.keys() - report.overridden}
        return {name: count for name, count in begun.counts if name in got}

    def _start(self, report: RunReport) -> datetime:
        return self._now - timedelta(milliseconds=min(report.milliseconds or 0, 10**12))

    def _plan(self, revision: int | None, selection: Selection, begun: StagesBegun) -> dict[str, str]:
        """Return the rollout that supplies each variable's value, by the variable's key."""
        with suppress(Refusal):
            if snapshot := self._snapshot(revision):
                entries = select_with_rollouts(snapshot, selection, begun).entries.items()
                origins = ((key, entry.definitions[-1].origin) for key, entry in entries if entry.definitions)
                return {key: origin.rollout for key, origin in origins if origin.rollout}
        return {}

    def _open(self, revision: int | None) -> Snapshot | None:
        if revision is None:
            return self._files() if self._files else None
        history = self._database.history(self._project)
        return open_revision(history, revision).snapshot if history.revision(revision) else None

    def _read(self, environment: str) -> EnvironmentProgress:
        folded = environment.casefold()
        with self._database.transactions.reading() as connection:
            histories = read_histories(connection, self._project, rollout_versions.c.folded_environment == folded)
        return EnvironmentProgress(self._now, histories.get(folded, ()))


def _can_have(report: RunReport, rollout: Rollout, count: int) -> bool:
    """Return whether a run can have a rollout in this stage. A token must not pause or advance one for others."""
    place, stages = rollout.place, rollout.schedule.stages
    owners = (place.job, report.job), (place.instance, report.instance), (place.customer, report.customer)
    if count > len(stages) or any(own not in (None, reported) for own, reported in owners):
        return False
    # A child follows the job of its root, which its report does not name.
    return any(each.includes(report.job, report.customer) or (report.parent and each.jobs) for each in stages[:count])
