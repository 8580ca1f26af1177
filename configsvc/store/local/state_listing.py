"""Describe stored state against the schemas: what is current, what still has its starting value, what is left over."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from configsvc.documents.snapshot import Snapshot
from configsvc.model.access import RUNNER, Grant
from configsvc.model.definitions import Literal
from configsvc.model.passwords import MASK
from configsvc.model.problems import BadValue, Problem, Refusal, unknown
from configsvc.model.state import (
    CURRENT,
    EARLIER,
    INVALID,
    RESET,
    STARTING,
    STRANDED,
    StateEntry,
    StateOwner,
    StateQuery,
    StateValue,
)
from configsvc.model.state_values import state_value
from configsvc.model.variables import JOB, Variable, applies, global_name
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import check_selection, plan_for


def state_variables(snapshot: Snapshot, owner: StateOwner) -> dict[str, Variable]:
    """Return an owner's state variables by name. Raise Refusal if the owner does not exist."""
    environment = check_selection(snapshot, Selection(*owner)).environment
    job = snapshot.job(owner.job)
    variables = job.variables.values() if job else ()
    return {each.name: each for each in variables if each.state and applies(each.environments, environment)}


def not_state(owner: StateOwner, name: str, known: Iterable[str]) -> Problem:
    return unknown("state variable", name, known, f"of the job {owner.job}")._replace(code="unknown-variable")


def why_stranded(snapshot: Snapshot, owner: StateOwner, name: str) -> Problem | None:
    """Return the reason why no run can get this stored variable, or None if one can."""
    try:
        variables = state_variables(snapshot, owner)
    except Refusal as refusal:
        return refusal.problems[0]
    return None if name in variables else not_state(owner, name, variables)


def is_secret(snapshot: Snapshot, owner: StateOwner, name: str) -> bool:
    """Return whether the variable is secret here or in any revision, so that its old values must not be shown."""
    job = snapshot.job(owner.job)
    variable = job.variables.get(name) if job else None
    return bool(variable and variable.secret) or global_name(f"{JOB}.{name}", owner.job) in snapshot.secrets


def stored_entries(
    snapshot: Snapshot, values: Iterable[StateValue], within: Grant, with_history: bool
) -> Iterator[StateEntry]:
    """Describe stored rows, which come in the order of their variables, each variable's newest first."""

    def as_declared(value: StateValue) -> StateValue:  # The files may have changed the name's case.
        name = snapshot.environment_names.get(value.owner.environment.casefold(), value.owner.environment)
        return value._replace(owner=value.owner._replace(environment=name))

    for _, rows in groupby(map(as_declared, values), lambda value: variable_key(value.owner, value.name)):
        latest = next(rows)
        entry = _latest_entry(snapshot, latest, within)
        if with_history or entry.status != RESET:
            hidden = is_secret(snapshot, latest.owner, latest.name)
            for each in (entry, *(_entry(row, RESET if row.is_reset else EARLIER) for row in rows)):
                yield each._replace(value=MASK, note=None) if hidden else each


def starting_entries(snapshot: Snapshot, query: StateQuery, within: Grant) -> Iterator[StateEntry]:
    """Describe the starting value of each state variable, for only the instance and customer that the query names."""
    if within.customers and query.customer not in within.customers:
        return
    environments = [
        name
        for folded, name in snapshot.environment_names.items()
        if within.covers(name) and folded == (query.environment or name).casefold()
    ]
    for job in [query.job] if query.job else snapshot.job_names:
        schema = snapshot.job(job) if not within.jobs or job in within.jobs else None
        for environment in environments if schema and any(v.state for v in schema.variables.values()) else ():
            owner = StateOwner(environment, job, query.instance or None, query.customer or None)
            try:
                names = state_variables(snapshot, owner)
            except Refusal:
                continue
            yield from (_starting_entry(snapshot, owner, name, within) for name in names if query.name in (None, name))


def variable_key(owner: StateOwner, name: str) -> tuple[str, ...]:
    """Return what identifies a variable of an owner, and sorts it."""
    return owner.environment.casefold(), owner.job, owner.instance or "", owner.customer or "", name


def _latest_entry(snapshot: Snapshot, latest: StateValue, within: Grant) -> StateEntry:
    if problem := why_stranded(snapshot, latest.owner, latest.name):
        return _entry(latest, RESET) if latest.is_reset else _entry(latest, STRANDED)._replace(note=problem.message)
    if latest.is_reset:
        starting = _starting_entry(snapshot, latest.owner, latest.name, within)
        return _entry(latest, STARTING)._replace(value=starting.value, note=starting.note)
    try:
        value = state_value(latest.value, state_variables(snapshot, latest.owner)[latest.name])
    except BadValue as failure:
        return _entry(latest, INVALID)._replace(note=failure.problem.message)
    return _entry(latest, CURRENT)._replace(value=value)


def _starting_entry(snapshot: Snapshot, owner: StateOwner, name: str, within: Grant) -> StateEntry:
    key, selection = f"{JOB}.{name}", Selection(*owner)._replace(environment=snapshot.environment(owner[0]).name)
    planned, entry = plan_for(snapshot, selection, [key]).entries[key], StateEntry(owner, name, STARTING)
    if is_secret(snapshot, owner, name):
        return entry._replace(value=MASK)
    if RUNNER not in within.roles and not all(map(within.covers, snapshot.lineage(owner.environment)[0])):
        return entry._replace(note="The starting value may come from an environment outside your scope.")
    if planned.problem:
        return entry._replace(note="The starting value depends on the instance or the customer.")
    if isinstance(planned.source, Literal):
        return entry._replace(value=planned.source.data)
    return entry._replace(note="The starting value is only known when the job runs.") if planned.source else entry


def _entry(row: StateValue, status: str) -> StateEntry:
    return StateEntry(row.owner, row.name, status, row.value, row.version, row.time, row.actor, row.run)
