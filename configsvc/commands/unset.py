"""Remove values from the files that selections refer to, for `ctx unset`."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from configsvc.commands.shared.save import Saved, save
from configsvc.commands.shared.value_entries import key_in_file, place_of, scope_for, variable_named, written_keys
from configsvc.documents.layout import Place
from configsvc.documents.name_lookup import Scope
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.yaml.editing import Editable
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.variables import Variable
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import check_selection
from configsvc.review.hidden_values import hidden_by_rollouts
from configsvc.workspace.draft import Draft, drafting
from configsvc.workspace.folder import Workspace


def unset_values(workspace: Workspace, selections: Iterable[Selection], names: Sequence[str]) -> Saved:
    """Remove values. This also removes an entry that matches no variable, as after a typo or a schema change."""
    with drafting(workspace) as draft:
        snapshot = Snapshot(draft.before)
        warnings = [
            warning
            for where in dict.fromkeys(check_selection(snapshot, selection) for selection in selections)
            for name in dict.fromkeys(names)
            for warning in _unset(draft, snapshot, where, name)
        ]
        saved = save(draft)
        return saved._replace(warnings=[*saved.warnings, *warnings])


def _unset(draft: Draft, snapshot: Snapshot, where: Selection, name: str) -> list[Problem]:
    """Remove one entry. Return warnings if a fallback takes its place, or a rollout hides the change."""
    scope = scope_for(snapshot, where)
    if entry := _unknown_entry(snapshot, scope, where, name):
        with draft.edit(entry[0]) as document:
            document.remove((entry[1],))
        return []
    variable = variable_named(snapshot, scope, name)
    place = place_of(where, variable)
    path, fallback = snapshot.layout.path_for(place.stem), snapshot.fallback_at(place).definitions.get(variable.key)
    hidden = hidden_by_rollouts(snapshot, [(path, variable.key)])
    with draft.edit(path) as document:
        key = written_keys(document, scope, where).get(variable.key, key_in_file(where, variable))
        if key not in document.data:
            hint = "`ctx explain` shows where its value comes from."
            if fallback:
                hint = f"Its value is the fallback at {fallback.origin}. Use `ctx set` to change it here alone, or "
                hint += "delete that line to remove it from every environment that gets the fallback."
            raise Refusal(Problem("not-set", "It is not set in this file.", hint, path, variable=variable.key))
        document.remove((key,))
    if fallback is None:
        return hidden
    message = f"{where.environment} gets the schema's fallback instead."
    hint = "If it should not, set another value, or add the environment to the fallback's `except`."
    return [Problem("fallback", message, hint, *fallback.origin[1:4], variable.key, warning=True), *hidden]


def _unknown_entry(snapshot: Snapshot, scope: Scope, where: Selection, name: str) -> tuple[str, str] | None:
    """Return the file and key of an entry that has this name and matches no variable."""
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
