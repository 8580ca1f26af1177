"""Record and read a project's runs. Whoever may fetch a context may report a run with it, and read its runs."""

import builtins
import json
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import datetime, timedelta

from configsvc.db.database import Database
from configsvc.db.runs import StoredRun
from configsvc.documents.snapshot import Snapshot
from configsvc.model.access import AuditEntry, Caller
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.model.runs import (
    MAX_KEEP_DAYS,
    MAX_LISTED,
    REFERENCE,
    SECRET,
    Input,
    RecordedRun,
    RunDetails,
    RunQuery,
    RunReport,
    id_prefix,
)
from configsvc.model.variables import global_name
from configsvc.resolve.plan import Selection
from configsvc.store import wire
from configsvc.store.local.permissions import (
    ADMINISTER,
    FETCH,
    denied,
    expired_before_run,
    require,
    require_reading,
    require_selection,
)
from configsvc.store.local.rollout_reports import ReportedRollouts
from configsvc.store.run_details import recordable

_CLEANUP_DELAY = timedelta(hours=1)
"""Old runs gather for this long, so that few reports pay for deleting them."""
_REPORTS_PER_CLEANUP = 250


def permitted_report(caller: Caller, report: RunReport) -> RunReport:
    """Refuse a report outside the caller's scope, and return the part of it that may be recorded."""
    require_selection(caller, FETCH, Selection(*report[:4], tuple(report.groups)))
    return recordable(report)


class ProjectRuns:
    def __init__(
        self,
        database: Database,
        project: str,
        caller: Caller,
        clock: Callable[[], datetime],
        files: Callable[[], Snapshot] | None = None,
    ) -> None:
        self._database = database
        self._project = project
        self._runs = database.runs(project)
        self._history = database.history(project)
        self._files = files
        self._caller = caller
        self._clock = clock

    def record(self, reports: Collection[RunReport], author: str) -> None:
        permitted = [permitted_report(self._caller, report) for report in reports]
        if self._caller.has_expired:
            begun = self._runs.outcomes(self._caller.name or author, [report.run or "" for report in permitted])
            permitted = [report for report in permitted if report.run in begun]
        rollouts = ReportedRollouts(self._database, self._project, permitted, self._clock, self._files)
        now = self._clock()
        self._runs.record(permitted, self._caller.name or author, now, wire.to_text, rollouts.record)
        if len(permitted) < len(reports):
            raise expired_before_run(self._caller)
        # A server cleans up in the background. A store that is used directly may have none.
        if self._caller.name is None:
            with suppress(Refusal):  # The reports are recorded, and the next ones try again.
                for _ in range(1 + len(reports) // _REPORTS_PER_CLEANUP):
                    self._runs.clean_up(now, delay=_CLEANUP_DELAY)

    def list(self, query: RunQuery) -> builtins.list[RecordedRun]:
        require_reading(self._caller, query.environment)
        grant = self._caller.grant
        for kind, scope, named in (("job", grant.jobs, query.job), ("customer", grant.customers, query.customer)):
            if scope and named and named not in scope:
                raise denied(f"is not for that {kind}", f"It is for {', '.join(scope)}.", self._caller)
        if query.instance and not query.job:
            raise Refusal(Problem("usage", "An instance belongs to a job.", "Name the job too.", status=Status.USAGE))
        if not 1 <= query.limit <= MAX_LISTED:
            message = f"Between 1 and {MAX_LISTED:,} runs can be listed at once."
            raise Refusal(Problem("limit", message, "List them by period.", status=Status.USAGE))
        return self._runs.list(query, grant, self._clock())

    def get(self, id: str) -> RecordedRun:
        return self._with_details(self._find(id))

    def last_success(self, id: str) -> RecordedRun | None:
        found = self._runs.last_success(self._find(id).run, self._clock())
        return self._with_details(found) if found else None

    def days_kept(self) -> int:
        require_reading(self._caller)
        return self._runs.days_kept()

    def keep(self, days: int, author: str) -> None:
        require(self._caller, ADMINISTER)
        if not 1 <= days <= MAX_KEEP_DAYS:
            message = f"Runs can be kept for 1 to {MAX_KEEP_DAYS:,} days."
            raise Refusal(Problem("limit", message, status=Status.USAGE))
        self._runs.keep(
            days, AuditEntry(self._clock(), self._caller.name or author, "runs-keep", detail={"days": days})
        )

    def _find(self, id: str) -> StoredRun:
        require_reading(self._caller)
        prefix = id_prefix(id)
        found = self._runs.starting_with(prefix, self._caller.grant, self._clock())
        if not found:
            hint = f"See `ctx runs list`. Runs are kept for {self._runs.days_kept():,} days."
            raise Refusal(Problem("unknown-run", f"There is no run {prefix}.", hint))
        if len(found) > 1:
            message = f"The IDs of several runs start with {prefix}."
            raise Refusal(Problem("ambiguous-run", message, "Give more of the ID.", status=Status.USAGE))
        return found[0]

    def _with_details(self, stored: StoredRun) -> RecordedRun:
        """Add a run's details, without the inputs of the variables that have been marked secret since."""
        if not stored.details:
            return stored.run
        details, secrets = wire.from_json(RunDetails, json.loads(stored.details)), self._history.secrets()

        def is_secret(given: Input) -> bool:
            job, key = details.owner_of(given)
            names = given.read_by if given.source == REFERENCE else [global_name(key, job or stored.run.job)]
            return not secrets.isdisjoint(names)

        if jobs := self._caller.grant.jobs:  # An included job outside the scope keeps only its name.
            details = details._replace(inputs=[i for i in details.inputs if details.owner_of(i)[0] in (None, *jobs)])

        inputs = tuple(
            each._replace(value=None, omitted=SECRET) if is_secret(each) else each for each in details.inputs
        )
        # The files that a run read may have been published since.
        revision = stored.run.revision or (self._runs.revision_with(details.files) if details.files else None)
        return stored.run._replace(revision=revision, details=details._replace(inputs=inputs))
