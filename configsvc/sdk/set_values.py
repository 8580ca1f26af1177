"""Set and unset values in the file that a selection names."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from configsvc.model import nodes, yaml_text
from configsvc.model.layout import Place, check_name
from configsvc.model.problems import BadValue, Problem, Refusal, closest, refuse_errors, unknown
from configsvc.model.scope import Scope, ambiguous
from configsvc.model.snapshot import Snapshot
from configsvc.model.splice import Editable
from configsvc.model.types import TEXT_TYPES, typed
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
        scope = _scope(snapshot, where)
        by_file: dict[str, dict[Variable, str]] = defaultdict(dict)
        for name, text in values:
            variable = _variable(snapshot, scope, name)
            _check_declaration(scope, variable)
            by_file[snapshot.layout.path_for(place_of(where, variable).stem)][variable] = _yaml(text, variable)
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
        scope = _scope(snapshot, where)
        for name in dict.fromkeys(names):
            if stray := _stray(snapshot, scope, where, name):
                with draft.edit(stray[0]) as document:
                    document.remove((stray[1],))
                continue
            variable = _variable(snapshot, scope, name)
            path = snapshot.layout.path_for(place_of(where, variable).stem)
            with draft.edit(path) as document:
                key = written_keys(document, scope, where).get(variable.key, key_in_file(where, variable))
                if key not in document.data:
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
    for name in document.data if where.job else ():
        try:
            found[scope.bind(name)] = name
        except BadValue:
            continue  # Validation reports it.
    return found


def _scope(snapshot: Snapshot, where: Selection) -> Scope:
    job = snapshot.job(where.job or "")
    if job and not job.readable:
        raise Refusal(*job.problems)  # Nothing in its overrides could be checked.
    return snapshot.scope(job=job)


def _check_declaration(scope: Scope, variable: Variable) -> None:
    """What is misspelt in a declaration may be the very option that makes it a secret."""
    schema = scope.job if variable.group == JOB else scope.schema_of(variable.group)
    refuse_errors(problem for problem in (schema.problems if schema else ()) if problem.variable == variable.key)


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
    try:
        typed(text, Variable(variable.key))  # Text that is too long, or not Unicode, cannot even be written down.
        if re.match(rf"\{{\s*({'|'.join(KINDS)})\s*:", text):
            return yaml_text.one_line(_parsed(text))
        _refuse_misspelt_kind(text, variable)
        if text in ("", "null") and not variable.required and variable.type not in TEXT_TYPES:
            return "null"
        if variable.type not in ("list", "json") or not text.startswith(("[", "{")):
            return yaml_text.string(text) if variable.type in TEXT_TYPES else yaml_text.flow(text)
        node = _parsed(text)
    except BadValue as failure:
        raise Refusal(failure.problem._replace(variable=variable.key)) from None
    looks_like_a_kind = isinstance(node, nodes.Mapping) and not KINDS.keys().isdisjoint(node.entries)
    return f"{{literal: {yaml_text.one_line(node)}}}" if looks_like_a_kind else yaml_text.one_line(node)


def _refuse_misspelt_kind(text: str, variable: Variable) -> None:
    key = re.match(r"\{\s*(\w+)\s*:", text)
    kind = closest(key[1], KINDS) if key else None
    # JSON may have any key, so there only the shape of a Vault target tells.
    if kind and (variable.type != "json" or (kind == "vault" and "#" in text)):
        hint = f'Did you mean "{kind}"? To keep it as it is, write it inside {{literal: ...}}.'
        raise BadValue("unknown-key", "No kind of value has this key.", hint)


def _parsed(text: str) -> nodes.Node:
    try:
        node, problems = nodes.parse(text.encode(), "")
        refuse_errors(problems)
    except Refusal as refusal:
        raise BadValue.of(refusal.problems[0]) from None
    return node
