"""Set and unset values in the file that a selection names."""

import re
from collections import defaultdict
from collections.abc import Iterable

from configsvc.model import nodes, yaml_text
from configsvc.model.layout import Place, check_name
from configsvc.model.problems import BadValue, Problem, Refusal, closest, refuse_errors, unknown
from configsvc.model.scope import Scope, ambiguous
from configsvc.model.snapshot import Snapshot
from configsvc.model.splice import Editable
from configsvc.model.types import TEXT_TYPES
from configsvc.model.value_reader import KINDS
from configsvc.model.variables import JOB, Variable
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import checked
from configsvc.sdk.edits import Saved, save
from configsvc.workspace.draft import drafting
from configsvc.workspace.folder import Workspace


def set_values(workspace: Workspace, where: Selection, values: Iterable[tuple[str, str]], new: bool = False) -> Saved:
    """A value is literal text unless it is written like `{vault: ...}` or another kind, as in the files.

    An unknown customer or instance is added, but one that looks like a misspelling only if it is said to be `new`.
    """
    with drafting(workspace) as draft:
        snapshot = Snapshot(draft.before)
        where = _with_new_names(snapshot, where, new)
        scope = snapshot.scope(job=snapshot.job(where.job or ""))
        by_file: dict[str, list[tuple[Variable, str]]] = defaultdict(list)
        for name, text in values:
            variable = _variable(snapshot, scope, name)
            by_file[snapshot.layout.path_for(place_of(where, variable).stem)].append((variable, text))
        for path, settings in by_file.items():
            with draft.edit(path) as document:
                written = written_keys(document, scope, where)
                document.update(
                    (), {written.get(v.key) or key_in_file(where, v): _yaml(text, v) for v, text in settings}
                )
        return save(draft)


def unset_values(workspace: Workspace, where: Selection, names: Iterable[str]) -> Saved:
    with drafting(workspace) as draft:
        snapshot = Snapshot(draft.before)
        where = checked(snapshot, where)
        scope = snapshot.scope(job=snapshot.job(where.job or ""))
        for name in names:
            variable = _variable(snapshot, scope, name)
            path = snapshot.layout.path_for(place_of(where, variable).stem)
            with draft.edit(path) as document:
                key = written_keys(document, scope, where).get(variable.key, key_in_file(where, variable))
                if not isinstance(document.data, dict) or key not in document.data:
                    hint = "`ctx explain` shows where its value comes from."
                    raise Refusal(Problem("not-set", "It is not set in this file.", hint, path, variable=variable.key))
                document.remove((key,))
        return save(draft)


def place_of(where: Selection, variable: Variable) -> Place:
    if where.job or where.customer:
        return Place(where.environment, None, where.job, where.instance, where.customer)
    return Place(where.environment, variable.group)


def key_in_file(where: Selection, variable: Variable) -> str:
    return variable.key if (where.job or where.customer) and variable.group != JOB else variable.name


def written_keys(document: Editable, scope: Scope, where: Selection) -> dict[str, str]:
    """How a job's file spells each variable that it sets: it may leave the group out."""
    found = {}
    for name in document.data if where.job and isinstance(document.data, dict) else ():
        try:
            found[scope.bind(name)] = name
        except BadValue:
            continue  # Validation reports it.
    return found


def _variable(snapshot: Snapshot, scope: Scope, name: str) -> Variable:
    try:
        key = scope.find(name)
        if key is None and scope.job is None:
            keys = [group.variables[name].key for group in snapshot.groups() if name in group.variables]
            if len(keys) > 1:
                raise ambiguous(name, keys)
            key = next(iter(keys), None)
        if key and (variable := scope.variable(key)):
            return variable
        refuse_errors(p for schema in snapshot.groups() if not schema.readable for p in schema.problems)
        raise scope.unknown(name)
    except BadValue as failure:
        raise Refusal(failure.problem) from None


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


def _yaml(text: str, variable: Variable) -> str:
    is_kind = re.match(rf"\{{\s*({'|'.join(KINDS)})\s*:", text)
    if not is_kind and not (variable.type in ("list", "json") and text.startswith(("[", "{"))):
        return yaml_text.string(text) if variable.type in TEXT_TYPES else yaml_text.flow(text)
    try:
        refuse_errors(nodes.parse(text.encode(errors="replace"), "")[1])
    except Refusal as refusal:
        raise Refusal(*(p._replace(file=None, line=None, variable=variable.key) for p in refusal.problems)) from None
    return " ".join(line.strip() for line in text.splitlines())
