"""Read, save and mend the state that jobs keep between runs.

A run's values are saved in the transaction that records its success, and only if nothing changed them since it started.
"""

import builtins
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime, timedelta
from itertools import islice

from configsvc.db.database import Database
from configsvc.db.run_reports import ReportWriter
from configsvc.db.state import States
from configsvc.documents.snapshot import Snapshot
from configsvc.model.access import AuditEntry, Caller
from configsvc.model.data import Data
from configsvc.model.passwords import MASK, is_usable_name
from configsvc.model.problems import BadValue, Problem, Refusal, Status, refuse_errors, unknown
from configsvc.model.runs import LOST, RUNNING, SUCCEEDED, RunReport
from configsvc.model.state import StateChange, StateListing, StateOwner, StateQuery, StateValue
from configsvc.model.state_values import storable
from configsvc.model.variables import JOB, Variable
from configsvc.resolve.plan import Selection
from configsvc.resolve.plan_json import data_from_json, data_to_json
from configsvc.store import wire
from configsvc.store.local.permissions import (
    ADMINISTER,
    EDIT,
    FETCH,
    VIEW,
    denied,
    expired_before_run,
    hiding_other_names,
    may,
    require_reading,
    require_selection,
)
from configsvc.store.local.rollout_reports import ReportedRollouts
from configsvc.store.local.runs import permitted_report
from configsvc.store.local.snapshot_cache import EMPTY_REVISION, open_revision
from configsvc.store.local.state_listing import (
    is_secret,
    not_state,
    starting_entries,
    state_variables,
    stored_entries,
    variable_key,
)
from configsvc.store.local.state_scope import require_renamed_owner


def read_state(
    database: Database, project: str, caller: Caller, owner: StateOwner, revision: int | None
) -> list[StateValue]:
    """Return each variable's newest row, for a caller whose role and scope allow this owner."""
    require_renamed_owner(database, project, caller, owner, revision)
    return list(map(_decoded, States(database.transactions, project).read(owner, revision)))


def protected_from(database: Database, project: str, caller: Caller) -> set[str]:
    """Return the case-folded names of the protected environments, or none for an admin, who may change their state."""
    if may(caller, ADMINISTER):
        return set()
    with database.requests(project).reading() as reader:
        return {protection.environment.casefold() for protection in reader.protections()}


class ProjectJobState:
    def __init__(
        self,
        database: Database,
        project: str,
        caller: Caller,
        clock: Callable[[], datetime],
        files: Snapshot | None = None,
        run_files: Callable[[], Snapshot] | None = None,
    ) -> None:
        """With `files`, listing and mending use their schemas instead of the latest revision's.

        `run_files` returns the workspace that the embedded store's runs read.
        """
        self._states = States(database.transactions, project)
        self._database = database
        self._project = project
        self._history = database.history(project)
        self._caller = caller
        self._clock = clock
        self._files = files
        self._run_files = run_files

    def read(self, owner: StateOwner, revision: int | None) -> builtins.list[StateValue]:
        is_runner = may(self._caller, FETCH)
        require_selection(self._caller, FETCH if is_runner else VIEW, Selection(*owner))
        values = read_state(self._database, self._project, self._caller, owner, revision)
        if is_runner or not values:
            return values
        snapshot = self._schemas()[1]
        return [each._replace(value=MASK) if is_secret(snapshot, owner, each.name) else each for each in values]

    def save(self, report: RunReport, changes: Collection[StateChange], author: str) -> builtins.list[StateValue]:
        report = permitted_report(self._caller, report)
        if not (report.job and report.run and report.status == 0):
            raise _usage("State is saved only with the ID of a job's run that ended with status 0.")
        owner = StateOwner(report.environment, report.job, report.instance, report.customer)
        _refuse_repeats([change.name for change in changes])
        snapshot = open_revision(self._history, report.revision).snapshot if report.revision else None
        values = self._checked(snapshot, owner, {change.name: change.value for change in changes})
        actor = self._caller.name or author
        started = self._clock() - timedelta(milliseconds=report.milliseconds or 0)
        require_renamed_owner(self._database, self._project, self._caller, owner, report.revision, started)
        runs = self._database.runs(self._project)
        may_save = not self._caller.has_expired or runs.outcomes(actor, [report.run]).get(report.run) in (RUNNING, LOST)
        rollouts = ReportedRollouts(self._database, self._project, [report], self._clock, self._run_files)
        with self._states.writing(owner, report.revision, started) as transaction:
            now, newest = self._clock(), transaction.newest()
            if transaction.was_saved_by(report.run):
                return []
            if not may_save:
                raise expired_before_run(self._caller)
            writer = ReportWriter(transaction.backend, transaction.connection, self._project, actor, now, wire.to_text)
            rollouts.record(transaction.connection, recorded := writer.write([report]))
            if recorded[0].outcome != SUCCEEDED:
                raise Refusal(
                    Problem("run-ended", "This run is already recorded as failed, so its state is not saved.")
                )
            if missing := [change.name for change in changes if change.replaces and change.name not in newest]:
                message = f"The store no longer has the value of {missing[0]} that this run started with."
                raise Refusal(Problem("state-missing", message, "Was the store restored or replaced meanwhile?"))
            between = [newest[c.name] for c in changes if c.name in newest and newest[c.name].version != c.replaces]
            for name, _, replaces in () if between else changes:
                data = data_to_json(values[name])
                transaction.append(StateValue(owner, name, replaces + 1, data, False, now, actor, report.run))
        return builtins.list(map(_decoded, between))

    def list(self, query: StateQuery) -> StateListing:
        require_reading(self._caller, query.environment)
        snapshot, grant = self._schemas()[1], self._caller.grant
        with self._states.finding(query, grant) as rows:
            entries = [*islice(stored_entries(snapshot, map(_decoded, rows), grant, query.history), query.limit + 1)]
        if len(entries) <= query.limit:  # Otherwise a variable that seems to have no value may have one further on.
            stored = {variable_key(entry.owner, entry.name) for entry in entries}
            starting = starting_entries(snapshot, query, grant)
            unsaved = (entry for entry in starting if variable_key(entry.owner, entry.name) not in stored)
            entries += islice(unsaved, query.limit + 1 - len(entries))
        if not entries:
            self._refuse_unknown_filters(snapshot, query)
        shown = sorted(entries[: query.limit], key=lambda entry: variable_key(entry.owner, entry.name))
        return StateListing(shown, len(entries) > query.limit)

    def set(self, owner: StateOwner, values: Mapping[str, str], author: str) -> StateListing:
        self._require_mending(owner)
        revision, snapshot = self._schemas()
        variables = self._variables(snapshot, owner)
        names = [_declared_name(given, variables) for given in values]
        _refuse_repeats(names)
        checked = self._checked(snapshot, owner, dict(zip(names, values.values(), strict=True)), is_text=True)
        owner = owner._replace(environment=snapshot.environment(owner.environment).name)
        return self._mend(revision, snapshot, owner, checked, False, author)

    def reset(self, owner: StateOwner, names: Collection[str], author: str) -> StateListing:
        self._require_mending(owner)
        revision, snapshot = self._schemas()
        stored = {value.name for value in self._states.read(owner, revision)}
        if not stored.issuperset(names):  # What is stored can be reset even if the schemas no longer have it.
            variables = self._variables(snapshot, owner)
            names = [name if name in stored else _declared_name(name, variables) for name in names]
            known = [*variables, *stored]
            refuse_errors(_unknown_variable(owner, name, known) for name in names if name not in known)
        declared = snapshot.environment_names.get(owner.environment.casefold(), owner.environment)
        return self._mend(revision, snapshot, owner._replace(environment=declared), dict.fromkeys(names), True, author)

    def _mend(
        self,
        revision: int | None,
        snapshot: Snapshot,
        owner: StateOwner,
        values: Mapping[str, Data],
        is_reset: bool,
        author: str,
    ) -> StateListing:
        """Write the next version of each variable, and return those with the rows that they replaced."""
        actor, rows = self._caller.name or author, []
        with self._states.writing(owner, revision) as transaction:
            now, newest = self._clock(), transaction.newest()
            for name, data in values.items():
                replaced = [newest[name]] if name in newest else []
                version = replaced[0].version + 1 if replaced else 1
                added = StateValue(owner, name, version, data_to_json(data), is_reset, now, actor)
                transaction.append(added)
                rows += [added, *replaced]
                action, detail = "state-reset" if is_reset else "state-set", {"name": name, "version": version}
                transaction.audit(AuditEntry(now, actor, action, *owner, detail=detail))  # type: ignore[arg-type]
        return StateListing([*stored_entries(snapshot, map(_decoded, rows), self._caller.grant, with_history=True)])

    def _require_mending(self, owner: StateOwner) -> None:
        require_selection(self._caller, EDIT, Selection(*owner))
        if owner.environment.casefold() in protected_from(self._database, self._project, self._caller):
            raise denied("may not change state in a protected environment", "This needs the role admin.", self._caller)

    def _schemas(self) -> tuple[int | None, Snapshot]:
        if self._files:
            return None, self._files.with_secrets(self._history.secrets())
        return open_revision(self._history, "head") if self._history.head() else (None, EMPTY_REVISION.snapshot)

    def _variables(self, snapshot: Snapshot, owner: StateOwner) -> dict[str, Variable]:
        with hiding_other_names(self._caller):
            variables = state_variables(snapshot, owner)
        job = snapshot.job(owner.job)
        refuse_errors(job.problems if job else ())
        return variables

    def _checked(
        self, snapshot: Snapshot | None, owner: StateOwner, values: Mapping[str, Data], is_text: bool = False
    ) -> dict[str, Data]:
        """Return the values as they are kept, or raise every problem. A run from files has no schema in the store."""
        variables = self._variables(snapshot, owner) if snapshot else {}
        with_secrets, checked, problems = snapshot or self._schemas()[1], {}, []
        for name, data in values.items():
            if not is_usable_name(name) or (snapshot and name not in variables):
                problems.append(_unknown_variable(owner, name, variables))
                continue
            try:
                if is_secret(with_secrets, owner, name):
                    message = "It is or was a secret, and state is stored in the clear."
                    raise BadValue("password-in-state", message, "Keep the state in a variable with another name.")
                checked[name] = storable(data, variables.get(name), is_text)
            except BadValue as failure:
                place = {"environment": owner.environment, "context": Selection(*owner).label}
                problems.append(failure.problem._replace(variable=f"{JOB}.{name}", **place))  # type: ignore[arg-type]
        refuse_errors(problems)
        return checked

    def _refuse_unknown_filters(self, snapshot: Snapshot, query: StateQuery) -> None:
        """Refuse a misspelt name, which would look like a job without state. A scope hides what exists outside it."""
        grant = self._caller.grant
        with hiding_other_names(self._caller):
            environments = [*filter(grant.covers, snapshot.environment_names.values())]
            environments = [snapshot.environment(query.environment).name] if query.environment else environments
        jobs = [name for name in snapshot.job_names if not grant.jobs or name in grant.jobs]
        known = {"job": jobs}
        if query.customer:
            known["customer"] = [*grant.customers] or [name for e in environments for name in snapshot.customers(e)]
        if query.instance:
            known["instance"] = [name for e in environments for job in jobs for name in snapshot.instances(e, job)]
        given = [(kind, name, names) for kind, names in known.items() if (name := getattr(query, kind))]
        refuse_errors(unknown(kind, name, names) for kind, name, names in given if name not in names)


def _decoded(value: StateValue) -> StateValue:
    return value._replace(value=data_from_json(value.value))


def _declared_name(given: str, variables: Mapping[str, Variable]) -> str:
    """Return the name in the schema of a variable that is given by that name, its key or its exported name."""
    others = (name for name, variable in variables.items() if given in (variable.key, variable.exported_name))
    return given if given in variables else next(others, given)


def _unknown_variable(owner: StateOwner, name: str, known: Iterable[str]) -> Problem:
    if is_usable_name(name):
        return not_state(owner, name, known)
    return Problem("unknown-variable", "That is not the name of a variable.", "`ctx state list` shows the names.")


def _refuse_repeats(names: Collection[str]) -> None:
    if len(set(names)) < len(names):
        raise _usage("A variable is given more than once.")


def _usage(message: str) -> Refusal:
    return Refusal(Problem("usage", message, status=Status.USAGE))
