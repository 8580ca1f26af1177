"""Keep the state that runs left in `.ctx/store.db` from being lost when a store is named.

It is never copied unasked, since it may be a trial on a laptop as well as Production's watermark.
"""

import json
import shlex
import sqlite3  # Opening it as a store would upgrade it.
from collections.abc import Collection
from contextlib import closing, suppress

from configsvc.commands.shared.stores import EMBEDDED, LOCAL, Stores
from configsvc.model.data import Data
from configsvc.model.problems import Problem, Refusal, refuse_errors
from configsvc.model.state import StateOwner
from configsvc.model.state_renames import StateKey
from configsvc.model.state_values import text_to_set
from configsvc.model.text import counted
from configsvc.model.variables import Variable
from configsvc.resolve.plan_json import data_from_json

_CODE = "embedded-state"
_OWNER = ("folded_environment", "job", "instance", "customer")


def refuse_embedded_state(stores: Stores, owner: StateOwner, unsaved: Collection[Variable]) -> None:
    """Refuse to give variables their starting values, if the embedded store has others for them."""
    key = StateKey.of(owner, "")
    values = _values(stores, tuple(name or "" for name in key.owner)).get(key.owner, {})
    selection = key._replace(environment=owner.environment).options
    problems = []
    for variable in (each for each in unsaved if each.name in values):
        text = text_to_set(values[variable.name], variable)
        keep = shlex.join(["ctx", "state", "set", f"{variable.name}={text}", *selection])
        drop = shlex.join(["ctx", "state", "reset", variable.name, *selection])
        message = f"{variable.name} has no state in {stores.location}, but has some in {EMBEDDED}."
        problems.append(Problem(_CODE, message, f"To go on from there, run `{keep}`. To start afresh, run `{drop}`."))
    refuse_errors(problems)


def refuse_leaving_state(stores: Stores) -> None:
    """Refuse the first push to a named store while the embedded one has state, since runners would start again."""
    if count := sum(map(len, _values(stores).values())):
        message = f"{EMBEDDED} has {counted(count, 'state value')}, and {stores.location} would start without any."
        hint = "To go on from there, push with `--state copy`. To start afresh, push with `--state leave`."
        raise Refusal(Problem(_CODE, message, hint))


def state_to_copy(stores: Stores) -> dict[StateOwner, dict[str, str]]:
    """Return the embedded store's state as text. Refuse if the files have no name for a value."""
    from configsvc.store.local.state_listing import state_variables, why_stranded

    files, found = stores.snapshot(draft=True), {}
    for owner, values in _values(stores).items():
        for name in values:
            if problem := why_stranded(files, owner, name):
                message = f"The state of {name} in {EMBEDDED} is stranded, so it cannot be copied. {problem.message}"
                raise Refusal(Problem(_CODE, message, "Without the named store, use `ctx state move` or `reset`."))
        variables = state_variables(files, owner)
        found[owner] = {name: text_to_set(value, variables[name]) for name, value in values.items()}
    return found


def copy_state(stores: Stores, state: dict[StateOwner, dict[str, str]], revision: int, author: str) -> int:
    """Set the values that the named store never had, and return their number. It is safe to repeat."""
    store, count = stores.open().state, 0
    try:
        for owner, values in state.items():
            known = {row.name for row in store.read(owner, revision)}
            if missing := {name: text for name, text in values.items() if name not in known}:
                store.set(owner, missing, author)
                count += len(missing)
    except Refusal as refusal:
        message = f"Revision {revision} is published, but not all state is copied."
        hint = "Push with `--state copy` again before the jobs run."
        raise Refusal(*refusal.problems, Problem(_CODE, message, hint, status=refusal.status)) from None
    return count


def _values(stores: Stores, owner: tuple[str, ...] = ()) -> dict[StateOwner, dict[str, Data]]:
    """Return the current values in an embedded store that is not in use, for one owner or all."""
    if not (stores.workspace and (file := stores.workspace.root / EMBEDDED).exists()) or stores.kind == LOCAL:
        return {}
    of_owner = "".join(f" AND {column} = ?" for column in _OWNER) if owner else ""
    columns = f"{', '.join(_OWNER)}, name"
    # SQLite takes the other columns from the row that has the maximum.
    query = (
        f"SELECT {columns}, value, max(version) FROM ctx_state WHERE project IN (?, 'default'){of_owner} "
        f"GROUP BY project, {columns} ORDER BY project = ?"
    )
    found: dict[StateOwner, dict[str, Data]] = {}
    with suppress(sqlite3.Error), closing(sqlite3.connect(file)) as connection:  # An older store has no such table.
        rows = connection.execute(query, (stores.project, *owner, stores.project))
        for environment, job, instance, customer, name, value, _ in rows:
            key = StateKey(environment, job, instance or None, customer or None, name)
            if value is not None and not key.is_displaced:
                found.setdefault(key.owner, {})[name] = data_from_json(json.loads(value))
    return found
