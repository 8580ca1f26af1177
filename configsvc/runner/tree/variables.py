"""Get and set the variables of a job tree, for `ctx var`.

Each variable is a separate file in the folder of the run that it is set for, so concurrent writes cannot lose each
other. A run sees its own variables and its ancestors'. If several have the same name, the latest write wins.
"""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from configsvc.model import limits
from configsvc.model.constraints import accepted, with_value
from configsvc.model.data import Data
from configsvc.model.definitions import Reading
from configsvc.model.problems import BadValue, Problem, Refusal, Status, refuse_errors, unknown
from configsvc.model.types import TEXT_TYPES, typed
from configsvc.model.variables import JOB, VARIABLE_NAME, Variable
from configsvc.resolve.parent_values import Passed
from configsvc.runner.tree.record import RunRecord, ended, load, passed_from_json, passed_to_json, read_all, write_json
from configsvc.runner.tree.secrets import secrets_of
from configsvc.runner.tree.unrecorded import Unrecorded, omission_of_variable, unrecorded_texts

SCOPES = ("job", "parent", "grandparent", "root")

_PREFIX = "variable-"


def stamp() -> int:
    """Return a monotonic timestamp that all processes share. monotonic() itself ticks only every 16 ms on Windows."""
    return time.perf_counter_ns()


def visible(node: RunRecord) -> list[Passed]:
    """Return the variables that were set for this run and its ancestors."""
    return _read_variables(node.lineage)


def inherited_by_child(node: RunRecord) -> list[Passed]:
    """Return the values and variables that a child would inherit if it started now."""
    return [*node.passed, *_read_variables(node.lineage[: 1 + node.reach])]


def _read_variables(folders: Sequence[Path]) -> list[Passed]:
    try:
        return [passed_from_json(record) for folder in folders for record in read_all(folder, _PREFIX)]
    except OSError:
        raise ended() from None


def get(reader: RunRecord, name: str, scope: str) -> Passed:
    """Return a variable, or else a value from the scope's context or its parent, converted to its declared type."""
    node = _in_scope(reader, scope)
    own = node.values.get(name) or reader.values.get(name)
    variables = [item for item in visible(node) if item.reaches(reader.customer, item.key in reader.customers_own)]
    keys = (own.key, name) if own else (f"{JOB}.{name}", name)
    context = [item for item in node.values.values() if item.key in keys]
    found = context or [item for item in node.passed if item.key in keys]
    found += [item for item in variables if item.key in keys and not any(v.locked for v in _declared(item.key, node))]
    if not found:
        known = [*node.values, *(item.key.removeprefix(f"{JOB}.") for item in variables)]
        raise Refusal(unknown("variable", name, known, "in this run"))
    last = max(reversed(found), key=lambda item: item.stamp)
    for variable in _declared(last.key, node, reader) if last.is_variable else ():
        with suppress(BadValue):  # A run that does not declare the variable may have written any value.
            return last._replace(value=Reading(_accepted(last.value.reveal(), variable)))
    return last


def put(node: RunRecord, pairs: Sequence[tuple[str, Data]], scope: str, secret: bool) -> None:
    """Set all the variables or none. A value that replaces or contains a secret is secret too."""
    target, variables = _in_scope(node, scope), visible(node)
    secrets, unrecorded = secrets_of(node, variables), Unrecorded(unrecorded_texts(node, variables))
    known = (*node.values.values(), *target.values.values(), *node.passed, *variables)
    secret_keys = {item.key for item in known if item.secret}
    problems, items = [], []
    for name, data in pairs:
        candidates = [run.values[name].key for run in (target, node) if name in run.values]
        key = candidates[0] if candidates else name if "." in name else f"{JOB}.{name}"
        declared = _declared(key, target, node)
        is_secret = secret or key in secret_keys or any(v.secret for v in declared) or secrets.occur_in(data)
        if len(set(candidates)) > 1:
            message = f"It means {key} for the {scope}, and {candidates[1]} for this job."
            problems.append(Problem("ambiguous-name", message, f"To set the {scope}'s, write {key}.", variable=name))
        elif problem := _find_problem(name, data, declared, is_secret):
            problems.append(problem)
        item = Passed(key, Reading(data), is_secret, is_variable=True, customer=node.customer)
        omitted = unrecorded.reason(data) or omission_of_variable(declared or [Variable(key)], data)
        items.append(item._replace(is_customers_own=key in node.customers_own, omitted=omitted))
    refuse_errors(problems)
    try:
        for item in items:
            from hashlib import sha256  # Only `ctx var set` should wait for OpenSSL to load.

            # One customer's write must not erase another's.
            file = target.folder / f"{_PREFIX}{sha256(repr((item.key, item.customer)).encode()).hexdigest()}"
            write_json(file, passed_to_json(item._replace(stamp=stamp())))
    except FileNotFoundError:
        raise ended() from None


def _declared(key: str, *nodes: RunRecord) -> list[Variable]:
    return [node.declared[key] for node in nodes if key in node.declared]


def _accepted(data: Data, variable: Variable) -> Data:
    if data is None and variable.required:
        raise BadValue("missing-value", "It is required, so it cannot be null.", "Give it a value.")
    is_empty = data == "" and not variable.required and variable.type not in TEXT_TYPES
    return None if is_empty else accepted(data, variable)


def _find_problem(name: str, data: Data, declared: Sequence[Variable], is_secret: bool) -> Problem | None:
    if not re.fullmatch(VARIABLE_NAME, name) or len(name) > limits.KIB:
        hint = "Use letters, digits, underscores, dots and hyphens."
        return Problem("bad-name", "That is not a valid variable name.", hint, status=Status.USAGE)
    if any(variable.locked for variable in declared):
        return Problem("locked", "It is locked, so a run cannot change it.", "Use another name.", variable=name)
    try:
        if not declared:
            typed(data, Variable(name))
    except BadValue as failure:
        return failure.problem._replace(variable=name)
    for variable in declared:
        try:
            _accepted(data, variable)
        except BadValue as failure:
            problem = (failure if is_secret else with_value(failure, data)).problem
            return problem._replace(file=variable.file, line=variable.line, variable=variable.key)
    return None


def _in_scope(node: RunRecord, scope: str) -> RunRecord:
    if scope not in SCOPES:
        raise Refusal(unknown("scope", scope, SCOPES)._replace(status=Status.USAGE))
    steps = len(node.ancestors) if scope == "root" else SCOPES.index(scope)
    if steps > len(node.ancestors):
        raise Refusal(Problem("no-such-run", f"This run has no {scope}.", "The scope `root` always exists."))
    return load(node.lineage[steps]) if steps else node
