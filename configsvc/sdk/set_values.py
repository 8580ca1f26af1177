"""Set and unset values in the file that a selection names."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from configsvc.model.layout import Place, check_name
from configsvc.model.problems import BadValue, Problem, Refusal, closest, unknown
from configsvc.model.scope import Scope
from configsvc.model.snapshot import Snapshot
from configsvc.model.splice import Editable
from configsvc.model.variables import Variable
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import checked
from configsvc.sdk.edits import Saved, save
from configsvc.sdk.entries import (
    as_yaml,
    check_customer,
    check_declaration,
    key_in_file,
    place_of,
    scope_for,
    variable_named,
    written_keys,
)
from configsvc.workspace.draft import drafting
from configsvc.workspace.folder import Workspace


def set_values(workspace: Workspace, where: Selection, values: Iterable[tuple[str, str]], new: bool = False) -> Saved:
    """A value is literal text unless it is written like `{vault: ...}` or another kind, as in the files.

    An unknown customer or instance is added, but one that looks like a misspelling only if it is said to be `new`.
    """
    with drafting(workspace) as draft:
        snapshot = Snapshot(draft.before)
        where = _with_new_names(snapshot, where, new)
        scope = scope_for(snapshot, where)
        by_file: dict[str, dict[Variable, str]] = defaultdict(dict)
        for name, text in values:
            variable = variable_named(snapshot, scope, name)
            check_declaration(scope, variable)
            check_customer(where, variable)
            by_file[snapshot.layout.path_for(place_of(where, variable).stem)][variable] = as_yaml(text, variable)
        for path, lines in by_file.items():
            with draft.edit(path) as document:
                written = written_keys(document, scope, where)
                document.change({(written.get(v.key) or key_in_file(where, v),): line for v, line in lines.items()})
        return save(draft, written={(path, variable.key) for path, lines in by_file.items() for variable in lines})


def unset_values(workspace: Workspace, where: Selection, names: Iterable[str]) -> Saved:
    """A name that is no variable goes too if the file has it, as after a typing slip or a change of the schema."""
    with drafting(workspace) as draft:
        snapshot = Snapshot(draft.before)
        where = checked(snapshot, where)
        scope = scope_for(snapshot, where)
        for name in dict.fromkeys(names):
            if stray := _stray(snapshot, scope, where, name):
                with draft.edit(stray[0]) as document:
                    document.remove((stray[1],))
                continue
            variable = variable_named(snapshot, scope, name)
            path = snapshot.layout.path_for(place_of(where, variable).stem)
            with draft.edit(path) as document:
                key = written_keys(document, scope, where).get(variable.key, key_in_file(where, variable))
                if key not in document.data:
                    hint = "`ctx explain` shows where its value comes from."
                    raise Refusal(Problem("not-set", "It is not set in this file.", hint, path, variable=variable.key))
                document.remove((key,))
        return save(draft)


def _stray(snapshot: Snapshot, scope: Scope, where: Selection, name: str) -> tuple[str, str] | None:
    """The file and the key of an entry that is written under this name and means no variable."""
    with suppress(BadValue):
        if scope.find(name):
            return None
    if where.job or where.customer:
        place, key = place_of(where, Variable(name)), name
    else:
        group, _, key = name.partition(".")
        place = Place(where.environment, group)
    path = snapshot.layout.path(place.stem)
    return (path, key) if path and key in Editable(path, snapshot.documents.read(path)).data else None


def _with_new_names(snapshot: Snapshot, where: Selection, new: bool) -> Selection:
    environment = checked(snapshot, Selection(where.environment, where.job)).environment
    for kind, name, known in (
        ("customer", where.customer, snapshot.customers(environment)),
        ("instance", where.instance, snapshot.instances(environment, where.job) if where.job else []),
    ):
        if name is not None and name not in known:
            check_name(kind, name)
            if not new and closest(name, known):
                problem = unknown(kind, name, known, f"in {environment}")
                raise Refusal(problem._replace(hint=f"{problem.hint} To add it, say --new."))
    return where._replace(environment=environment)
