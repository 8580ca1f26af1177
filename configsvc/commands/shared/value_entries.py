"""Find where a variable's value belongs in the documents, and convert text to its YAML. Nothing here writes a file."""

import re

from configsvc.documents.layout import Place
from configsvc.documents.name_lookup import Scope, ambiguous
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_reader import PLUGIN_HINT, is_value_kind, refuse_missing_plugin, value_kinds
from configsvc.documents.yaml import parser as nodes
from configsvc.documents.yaml import writer as yaml_text
from configsvc.documents.yaml.editing import Editable
from configsvc.model.kinds import KINDS, may_be_plugin
from configsvc.model.problems import BadValue, Problem, Refusal, closest, refuse_errors
from configsvc.model.types import TEXT_TYPES, list_items, typed
from configsvc.model.variables import JOB, Variable
from configsvc.resolve.plan import Selection

_FIRST_KEY = r"\{\s*([\w-]+)\s*:"


def place_of(where: Selection, variable: Variable) -> Place:
    """Return the place of the file that holds the variable's value for this selection."""
    if where.job or where.customer:
        return Place(where.environment, None, where.job, where.instance, where.customer)
    return Place(where.environment, variable.group)


def key_in_file(where: Selection, variable: Variable) -> str:
    """Return the key under which a new value is written in that file."""
    return variable.key if (where.job or where.customer) and variable.group != JOB else variable.name


def written_keys(document: Editable, scope: Scope, where: Selection) -> dict[str, str]:
    """Map each variable that a job's file sets to its key in that file, which may omit the group."""
    found = {}
    for name in document.data if where.job else ():
        try:
            found[scope.bind(name)] = name
        except BadValue:
            continue  # Validation reports it.
    return found


def scope_for(snapshot: Snapshot, where: Selection) -> Scope:
    job = snapshot.job(where.job or "")
    if job and not job.readable:
        raise Refusal(*job.problems)  # Nothing in its overrides could be checked.
    return snapshot.scope(job=job)


def check_declaration(scope: Scope, variable: Variable) -> None:
    """Refuse an invalid declaration, since a misspelt option may be the one that marks the variable secret."""
    schema = scope.job if variable.group == JOB else scope.schema_of(variable.group)
    refuse_errors(problem for problem in (schema.problems if schema else ()) if problem.variable == variable.key)


def check_customer(where: Selection, variable: Variable) -> None:
    """Refuse a value for a per-customer variable if no customer is selected."""
    if variable.per_customer and not where.customer:
        message = "Each customer has its own value (per_customer), so no run would get this one."
        raise Refusal(Problem("per-customer", message, "Name the customer with --customer.", variable=variable.key))


def variable_named(snapshot: Snapshot, scope: Scope, name: str) -> Variable:
    """Find a variable by its full, short or exported name, or raise Refusal."""
    try:
        key = scope.find(name)
        if key is None and scope.job is None:
            keys = [group.variables[name].key for group in snapshot.groups() if name in group.variables]
            keys = keys or [
                v.key for group in snapshot.groups() for v in group.variables.values() if v.export_as == name
            ]
            if len(keys) > 1:
                raise ambiguous(name, keys)
            key = next(iter(keys), None)
        if key and (variable := scope.variable(key)):
            return variable
        refuse_errors(p for schema in snapshot.groups() if not schema.readable for p in schema.problems)
        if scope.job is None and name.startswith(f"{JOB}."):
            message = "This variable belongs to a job, and no job is selected."
            raise Refusal(scope.unknown(name).problem._replace(message=message, hint="Name the job with --job."))
        raise scope.unknown(name)
    except BadValue as failure:
        raise Refusal(failure.problem) from None


def looks_like_a_kind(text: str) -> bool:
    """Return whether the text starts like a reference, template or other kind of value, such as `{env: ...}`."""
    return bool((key := re.match(_FIRST_KEY, text)) and is_value_kind(key[1]))


def as_yaml(text: str, variable: Variable) -> str:
    """Convert text that a user typed to one line of YAML for this variable."""
    try:
        typed(text, Variable(variable.key))  # Text that is too long, or not Unicode, cannot be written at all.
        if looks_like_a_kind(text):
            return yaml_text.one_line(parsed(text))
        _refuse_misspelt_kind(text, variable)
        if text in ("", "null") and not variable.required and variable.type not in TEXT_TYPES:
            return "null"
        text = lines_as_list(text, variable)
        if variable.type not in ("list", "json") or not text.startswith(("[", "{")):
            return yaml_text.string(text) if variable.type in TEXT_TYPES else yaml_text.flow(text)
        node = parsed(text)
    except BadValue as failure:
        raise Refusal(failure.problem._replace(variable=variable.key)) from None
    has_kind_key = isinstance(node, nodes.Mapping) and any(map(is_value_kind, node.entries))
    return f"{{literal: {yaml_text.one_line(node)}}}" if has_kind_key else yaml_text.one_line(node)


def lines_as_list(text: str, variable: Variable) -> str:
    """Rewrite a list that spans several lines as one line in brackets. Any other text stays as it is."""
    if variable.type != "list" or "\n" not in text or text.lstrip().startswith("["):
        return text
    to_yaml = yaml_text.string if variable.items in (*TEXT_TYPES, "json") else yaml_text.flow
    items = list_items(text.strip().removesuffix(","), variable)
    return f"[{', '.join(map(to_yaml, items))}]"


def _refuse_misspelt_kind(text: str, variable: Variable) -> None:
    if not (key := re.match(_FIRST_KEY, text)):
        return
    keep = "" if variable.secret else " To keep it as it is, write it inside {literal: ...}."
    kind = closest(key[1], value_kinds())
    # JSON may have any key, so for JSON only the marker of a reference's target reveals a typo.
    marker = KINDS[kind].marker if kind in KINDS else ""
    if kind and (variable.type != "json" or (marker and marker in text)):
        raise BadValue("unknown-key", "No kind of value has this key.", f'Did you mean "{kind}"?{keep}')
    has_key = re.fullmatch(r"\s+[^\s#]+#\S+\s*\}", text[key.end() :])
    if may_be_plugin(key[1]) and (variable.secret or (has_key and variable.type != "json")):
        try:
            refuse_missing_plugin(key[1], text[key.end() :])
        except BadValue as failure:
            raise BadValue.of(failure.problem._replace(hint=failure.problem.hint + keep)) from None
        raise BadValue("unknown-key", "No kind of value has this key.", PLUGIN_HINT + keep)


def parsed(text: str) -> nodes.Node:
    """Parse YAML text, or raise BadValue."""
    try:
        node, problems = nodes.parse(text.encode(), "")
        refuse_errors(problems)
    except Refusal as refusal:
        raise BadValue.of(refusal.problems[0]) from None
    return node
