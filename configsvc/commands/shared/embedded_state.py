"""Notice the state that runs left in `.ctx/store.db` before a store was named.

It is never copied unasked, since it may be a trial on a laptop as well as Production's watermark.
"""

import json
import shlex
import sqlite3  # Opening it as a store would upgrade it.
from collections.abc import Collection
from contextlib import closing, suppress

from configsvc.commands.shared.stores import EMBEDDED, LOCAL, Stores
from configsvc.model.problems import Problem, refuse_errors
from configsvc.model.state import StateOwner
from configsvc.model.state_values import text_to_set
from configsvc.model.text import counted
from configsvc.model.variables import Variable
from configsvc.resolve.plan_json import data_from_json

_CODE = "embedded-state"
_OWNER = ("folded_environment", "job", "instance", "customer")


def refuse_embedded_state(stores: Stores, owner: StateOwner, unsaved: Collection[Variable]) -> None:
    """Refuse to give variables their starting values, if the embedded store has others for them."""
    values = dict(_values(stores, (owner.environment.casefold(), *(name or "" for name in owner[1:]))))
    options = zip(("--env", "--job", "--instance", "--customer"), owner, strict=True)
    selection = [word for flag, name in options if name for word in (flag, name)]
    problems = []
    for variable in (each for each in unsaved if each.name in values):
        text = text_to_set(data_from_json(json.loads(values[variable.name])), variable)
        keep = shlex.join(["ctx", "state", "set", f"{variable.name}={text}", *selection])
        drop = shlex.join(["ctx", "state", "reset", variable.name, *selection])
        message = f"{variable.name} has no state in {stores.location}, but has some in {EMBEDDED}."
        problems.append(Problem(_CODE, message, f"To go on from there, run `{keep}`. To start afresh, run `{drop}`."))
    refuse_errors(problems)


def embedded_state_warnings(stores: Stores) -> list[Problem]:
    """Return a warning for the first push to a named store, if state stays behind."""
    if not (values := _values(stores, ())):
        return []
    message = f"{EMBEDDED} has {counted(len(values), 'state value')}, which a push does not take along."
    hint = (
        "Runners elsewhere would get the starting values, so copy them first with `ctx state set`. "
        f"To see them, run `ctx state list` with CTX_DATABASE_URL=sqlite:///{EMBEDDED} and without CTX_URL."
    )
    return [Problem(_CODE, message, hint, warning=True)]


def _values(stores: Stores, owner: tuple[str, ...]) -> list[tuple[str, str]]:
    """Return the name and JSON of each current value in an embedded store that is not in use, for one owner or all."""
    if not (stores.workspace and (file := stores.workspace.root / EMBEDDED).exists()) or stores.kind == LOCAL:
        return []
    of_owner = "".join(f" AND {column} = ?" for column in _OWNER) if owner else ""
    # SQLite takes the other columns from the row that has the maximum.
    query = (
        f"SELECT name, value, max(version) FROM ctx_state WHERE project IN (?, 'default'){of_owner} "
        f"GROUP BY project, {', '.join(_OWNER)}, name ORDER BY project = ?"
    )
    with suppress(sqlite3.Error), closing(sqlite3.connect(file)) as connection:  # An older store has no such table.
        rows = connection.execute(query, (stores.project, *owner, stores.project))
        return [(name, value) for name, value, _ in rows if value is not None]
    return []
