"""Store the result rows and the new state that a job returns, in its run's folder.

A row must match `returns` in the job's schema, and state must match its variable. Neither can contain a secret.
"""

import os
from collections.abc import Mapping, Sequence

from configsvc.model.constraints import accepted, with_value
from configsvc.model.data import Data
from configsvc.model.passwords import is_usable_name
from configsvc.model.problems import BadValue, Problem, Refusal, refuse_errors, unknown
from configsvc.model.types import TEXT_TYPES
from configsvc.model.variables import Variable
from configsvc.resolve.plan_json import data_from_json, data_to_json
from configsvc.runner.tree import variables
from configsvc.runner.tree.record import RunRecord, ended, read_all, write_json
from configsvc.runner.tree.secrets import Secrets, secrets_of

_ROW_PREFIX = "returned-"
_STATE_PREFIX = "new-state-"
_MAX_UNKNOWN_NAMES = 20


def add(node: RunRecord, pairs: Sequence[tuple[str, Data]]) -> None:
    """Validate and store one row, new state, or both. Nothing is stored if any of the values is invalid."""
    results, state = {variable.name: variable for variable in node.returns}, _state_variables(node)
    if not results and not state:
        message = f"The job {node.job} declares no results and no state." if node.job else "This run names no job."
        hint = "Declare results under `returns`, and state with `state: true`, in the schema of the run's --job."
        raise Refusal(Problem("no-returns", message, hint))
    secrets = secrets_of(node, variables.visible(node))
    known = results | state
    by_key = {variable.key: variable.name for variable in state.values()}  # As messages and `ctx state` name them.
    given = {name if name in known else by_key.get(name, name): data for name, data in pairs}
    undeclared = [name for name in given if name not in known]
    problems = [_unknown(name, known, node, secrets) for name in undeclared[:_MAX_UNKNOWN_NAMES]]
    moved = [(state[name], data) for name, data in given.items() if name in state]
    if len(given) < len(pairs) or len({variable.key for variable, _ in moved}) < len(moved):
        problems.append(Problem("duplicate-key", "A name is given twice.", "Return each row in a separate call."))
    row: dict[str, Data] = {}
    new_state: dict[str, Data] = {}
    has_row = _is_row(given, results, state)
    checks = [(row, _result, variable, given.get(name)) for name, variable in results.items() if has_row]
    for target, check, variable, data in [*checks, *((new_state, _state, *pair) for pair in moved)]:
        try:
            target[variable.name] = check(data, variable, secrets)
        except BadValue as failure:
            problems.append(failure.problem._replace(file=variable.file, line=variable.line, variable=variable.key))
    refuse_errors(problems)
    if has_row:
        _store(node, _ROW_PREFIX, {name: data for name, data in row.items() if name in given})
    if new_state:
        _store(node, _STATE_PREFIX, new_state)


def rows(node: RunRecord) -> list[dict[str, Data]]:
    """Return the rows in the order in which the job returned them."""
    return _stored(node, _ROW_PREFIX)


def state_values(node: RunRecord) -> dict[str, Data]:
    """Return the last value that the job returned for each state variable, by its name in the job's schema."""
    return {name: data for values in _stored(node, _STATE_PREFIX) for name, data in values.items()}


def _state_variables(node: RunRecord) -> dict[str, Variable]:
    """Return the state variables by the name in their schema, and by the name that the job gets them under."""
    found = [variable for variable in node.declared.values() if variable.state]
    taken = {variable.name for variable in node.returns}
    exported = {variable.exported_name: variable for variable in found if variable.exported_name not in taken}
    return exported | {variable.name: variable for variable in found}


def _is_row(given: Mapping[str, Data], results: Mapping[str, Variable], state: Mapping[str, Variable]) -> bool:
    """Return whether the values are meant as a row. State alone is one only if it is also a complete row of results."""
    if not given or given.keys() - state.keys():
        return bool(results)
    is_complete = all(name in given for name, variable in results.items() if variable.required)
    return is_complete and not given.keys().isdisjoint(results)


def _unknown(name: str, known: Mapping[str, Variable], node: RunRecord, secrets: Secrets) -> Problem:
    problem = unknown("result" if node.returns else "state variable", name, known, f"of the job {node.job}")
    if secrets.occur_in(name) or not is_usable_name(name):
        return problem._replace(message=f"A name is not one of the results of the job {node.job}.")
    if any(name in (variable.name, variable.exported_name) for variable in node.declared.values()):
        return problem._replace(hint="To keep the variable's value for the next run, declare it with `state: true`.")
    return problem


def _store(node: RunRecord, prefix: str, values: dict[str, Data]) -> None:
    try:
        write_json(node.folder / f"{prefix}{variables.stamp():020}-{os.urandom(4).hex()}", data_to_json(values))
    except FileNotFoundError:
        raise ended() from None


def _stored(node: RunRecord, prefix: str) -> list[dict[str, Data]]:
    return [values for values in map(data_from_json, read_all(node.folder, prefix)) if isinstance(values, dict)]


def _result(data: Data, variable: Variable, secrets: Secrets) -> Data:
    if data is not None and (variable.secret or secrets.occur_in(data)):
        hint = "Pass a secret with `ctx var set NAME --stdin --scope parent`."
        raise BadValue("holds-secret", "Results are written to a file, so they cannot contain a secret.", hint)
    if data is None or (data == "" and not variable.required and variable.type not in TEXT_TYPES):
        if variable.required:
            hint = "Give all of a row's results in one call, or declare this one `required: false`."
            raise BadValue("missing-value", "This result has no value.", hint)
        return None
    try:
        return accepted(data, variable)
    except BadValue as failure:
        raise with_value(failure, data) from None


def _state(data: Data, variable: Variable, secrets: Secrets) -> Data:
    from configsvc.model.state_values import storable  # Most runs return no state.

    _refuse_secret_state(data, secrets)
    # A query for the newest of no rows gives nothing, and saving that would make the next run load everything again.
    is_empty = variable.type != "string" and isinstance(data, str) and data.strip().lower() in ("", "null")
    if is_empty or data is None:
        hint = "If there was nothing new, do not return it, and it keeps its value. `ctx state reset` clears it."
        raise BadValue("missing-value", "The new state has no value.", hint)
    data = storable(data, variable, is_text=True)
    _refuse_secret_state(data, secrets)  # Parsing JSON can reveal one.
    return data


def _refuse_secret_state(data: Data, secrets: Secrets) -> None:
    if secrets.occur_in(data):
        message = "State is stored in the clear, so it cannot contain a secret."
        raise BadValue("holds-secret", message, "Return only what says how far the job got.")
