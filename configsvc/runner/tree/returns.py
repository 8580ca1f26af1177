"""Store the result rows that a job returns, in its run's folder.

A row must match `returns` in the job's schema, and cannot contain a secret.
"""

import os
from collections.abc import Sequence

from configsvc.model.constraints import accepted, with_value
from configsvc.model.data import Data
from configsvc.model.problems import BadValue, Problem, Refusal, refuse_errors, unknown
from configsvc.model.types import TEXT_TYPES
from configsvc.model.variables import Variable
from configsvc.resolve.plan_json import data_from_json, data_to_json
from configsvc.runner.tree import variables
from configsvc.runner.tree.record import RunRecord, ended, read_all, write_json
from configsvc.runner.tree.secrets import Secrets, secrets_of

_PREFIX = "returned-"


def add(node: RunRecord, pairs: Sequence[tuple[str, Data]]) -> None:
    """Validate and store one row. Nothing is stored if any of its values is invalid."""
    declared = {variable.name: variable for variable in node.returns}
    if not declared:
        message = f"The job {node.job} declares no results." if node.job else "This run names no job."
        raise Refusal(Problem("no-returns", message, "Declare them under `returns` in the schema of the run's --job."))
    secrets = secrets_of(node, variables.visible(node))
    given = dict(pairs)
    problems = [unknown("result", name, declared, f"of the job {node.job}") for name in given if name not in declared]
    if len(given) < len(pairs):
        problems.append(Problem("duplicate-key", "A name is given twice.", "Return each row in a separate call."))
    row: dict[str, Data] = {}
    for name, variable in declared.items():
        try:
            data = _validate(given.get(name), variable, secrets)
        except BadValue as failure:
            problems.append(failure.problem._replace(file=variable.file, line=variable.line, variable=variable.key))
        else:
            row |= {name: data} if name in given else {}
    refuse_errors(problems)
    try:
        write_json(node.folder / f"{_PREFIX}{variables.stamp():020}-{os.urandom(4).hex()}", data_to_json(row))
    except FileNotFoundError:
        raise ended() from None


def rows(node: RunRecord) -> list[dict[str, Data]]:
    """Return the rows in the order in which the job returned them."""
    return [row for row in map(data_from_json, read_all(node.folder, _PREFIX)) if isinstance(row, dict)]


def _validate(data: Data, variable: Variable, secrets: Secrets) -> Data:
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
