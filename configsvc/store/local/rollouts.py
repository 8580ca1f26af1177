"""Read the progress of a project's rollouts, and resume those that a failure has paused."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

from configsvc.db.database import Database
from configsvc.db.rollout_histories import has_progress, read_histories
from configsvc.db.rollout_runs import count_runs, unnoticed_losses
from configsvc.db.rollouts import RolloutLog
from configsvc.db.runs import within_scope
from configsvc.db.tables import rollout_versions
from configsvc.documents.rollouts import Rollout
from configsvc.documents.snapshot import Snapshot
from configsvc.model.access import AuditEntry, Caller, Grant
from configsvc.model.data import Data
from configsvc.model.problems import Problem, Refusal, unknown
from configsvc.model.rollout_progress import DRAFT, REMOVED, RESUME_ACTION, EnvironmentProgress, RolloutHistory
from configsvc.model.rollouts import Pause
from configsvc.store.local.permissions import (
    APPROVE,
    COMMENT,
    denied,
    hiding_other_names,
    may,
    require,
    require_reading,
)
from configsvc.store.local.rollout_versions import stored_version
from configsvc.store.local.snapshot_cache import open_revision
from configsvc.store.local.visibility import visible_content


class ProjectRollouts:
    def __init__(
        self,
        database: Database,
        project: str,
        caller: Caller,
        clock: Callable[[], datetime],
        files: Callable[[], Snapshot] | None = None,
    ) -> None:
        """Only the embedded store has `files`, the workspace that its runs read."""
        self._database = database
        self._project = project
        self._caller = caller
        self._clock = clock
        self._files = files

    def progress(self, environment: str, with_runs: bool = False) -> EnvironmentProgress:
        require_reading(self._caller, environment)
        if self._caller.name is None:
            self._mark_lost_runs()
        folded, grant = environment.casefold(), self._caller.grant
        wanted = [
            rollout_versions.c.folded_environment == folded,
            *([] if with_runs else [has_progress(self._project)]),
        ]
        with self._database.transactions.snapshot(is_quick=not with_runs) as connection:
            now = self._clock()
            histories = read_histories(connection, self._project, *wanted).get(folded, [])
            for at, one in enumerate(histories if with_runs else ()):
                if one.state != REMOVED:
                    counts = count_runs(connection, self._project, one.id, now, *within_scope(grant))
                    histories[at] = one._replace(runs=counts)
        if grant.is_narrow and histories:
            head = self._head()
            histories = _visible(
                histories, _seen_by(grant, head, environment) if folded in head.environment_names else ()
            )
        return EnvironmentProgress(now, tuple(histories))

    def resume(self, environment: str, name: str, author: str) -> Pause:
        if not may(self._caller, COMMENT):
            raise denied("may not resume rollouts", "This needs the role editor or approver.", self._caller)
        require(self._caller, COMMENT, environment)
        self._require_approver_if_protected(environment)
        rollout = self._find(environment, name)
        if self._caller.name is None:
            self._mark_lost_runs()
        with _writing(self._database, self._project) as log:
            history = log.find(stored_version(rollout))
            if not (history and (pause := history.open_pause)):
                hint = "`ctx rollout list` shows what its next stage waits for."
                raise Refusal(Problem("not-paused", f"The rollout {name} is not paused.", hint))
            now = max(self._clock(), pause.start)
            detail: dict[str, Data] = {"rollout": name, "run": pause.run}
            place = rollout.place.environment, rollout.place.job, rollout.place.instance, rollout.place.customer
            log.resume(history, AuditEntry(now, self._caller.name or author, RESUME_ACTION, *place, detail=detail))
        return pause._replace(end=now)

    def _find(self, environment: str, name: str) -> Rollout:
        """Return the rollout, if all the runs that it can reach are within the caller's scope."""
        snapshot, grant = self._files() if self._files else self._head(), self._caller.grant
        with hiding_other_names(self._caller):
            rollouts = _seen_by(grant, snapshot, environment)
        if name not in rollouts:
            raise Refusal(unknown("rollout", name, rollouts))
        if not _is_within(grant, rollouts[name]):
            raise denied("may not resume this rollout", "It reaches runs beyond that scope.", self._caller)
        if not rollouts[name].schedule.stages:
            raise Refusal(*rollouts[name].settings.problems)
        return rollouts[name]

    def _head(self) -> Snapshot:
        history = self._database.history(self._project)
        return open_revision(history, "head" if history.head() else 0).snapshot

    def _require_approver_if_protected(self, environment: str) -> None:
        if may(self._caller, APPROVE):
            return
        with self._database.requests(self._project).reading() as reader:
            protected = {protection.environment.casefold() for protection in reader.protections()}
        if environment.casefold() in protected:
            hint = "This needs the role approver."
            raise denied("may not resume a rollout in a protected environment", hint, self._caller)

    def _mark_lost_runs(self) -> None:
        """Let a lost run pause its rollout, where no server does that in the background."""
        now = self._clock()
        with self._database.transactions.reading() as connection:
            lost = unnoticed_losses(connection, self._project, now)
        with suppress(Refusal):  # A reader may have no right to write.
            while lost and self._database.runs(self._project).clean_up(now):
                pass


def rename_with_files(database: Database, project: str, old: str, rollouts: Iterable[Rollout]) -> None:
    """Give the rollouts of a renamed environment their histories. The embedded store needs that before any push."""
    now = database.transactions.now()
    with _writing(database, project) as log:
        for stored in (stored_version(rollout) for rollout in rollouts if rollout.schedule.stages):
            if history := log.find(stored._replace(environment=old)):
                log.add(stored, DRAFT, now, history)


@contextmanager
def _writing(database: Database, project: str) -> Iterator[RolloutLog]:
    with database.transactions.writing() as connection:
        log = RolloutLog(database.transactions.backend, connection, project)
        log.lock()
        yield log


def _seen_by(grant: Grant, snapshot: Snapshot, environment: str) -> dict[str, Rollout]:
    rollouts, read = snapshot.rollouts(environment).items(), snapshot.documents.read
    return {name: one for name, one in rollouts if visible_content(grant, one.file, read(one.file)) is not None}


def _is_within(grant: Grant, rollout: Rollout) -> bool:
    """Return whether every run that a rollout can reach is within a scope of jobs and customers."""
    stages = rollout.schedule.stages
    is_for_jobs = all(stage.jobs and not stage.customers and {*stage.jobs} <= {*grant.jobs} for stage in stages)
    is_for_customers = all(s.customers and not s.jobs and {*s.customers} <= {*grant.customers} for s in stages)
    return (not grant.jobs or rollout.place.job in grant.jobs or is_for_jobs) and (
        not grant.customers or rollout.place.customer in grant.customers or is_for_customers
    )


def _visible(histories: list[RolloutHistory], visible: Collection[str]) -> list[RolloutHistory]:
    """Keep the rollouts that a narrow scope may see, without the IDs of runs, which may be others'."""
    return [
        one._replace(pauses=tuple(pause._replace(run=None) for pause in one.pauses))
        for one in histories
        if one.name in visible
    ]
