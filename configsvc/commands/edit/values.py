"""Set and unset values in the file that a selection names."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from configsvc.commands.edit.save import Saved, save
from configsvc.documents.contents import walk
from configsvc.documents.layout import Place, check_name
from configsvc.documents.name_lookup import Scope, ambiguous
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_reader import VALUE_KINDS, read_definition
from configsvc.documents.yaml import parser as nodes
from configsvc.documents.yaml import writer as yaml_text
from configsvc.documents.yaml.editing import Editable
from configsvc.model.definitions import MASK, Definition, Literal, Origin, Reference, Template, is_withheld
from configsvc.model.problems import BadValue, Problem, Refusal, closest, refuse_errors, unknown
from configsvc.model.references import ENV, KINDS
from configsvc.model.types import TEXT_TYPES, list_items, typed
from configsvc.model.variables import JOB, Variable, applies
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import checked
from configsvc.workspace.draft import drafting
from configsvc.workspace.folder import Workspace

# Where a variable's value stands in the documents, and how it is written there. Nothing here touches a workspace.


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


def scope_for(snapshot: Snapshot, where: Selection) -> Scope:
    job = snapshot.job(where.job or "")
    if job and not job.readable:
        raise Refusal(*job.problems)  # Nothing in its overrides could be checked.
    return snapshot.scope(job=job)


def check_declaration(scope: Scope, variable: Variable) -> None:
    """What is misspelt in a declaration may be the very option that makes it a secret."""
    schema = scope.job if variable.group == JOB else scope.schema_of(variable.group)
    refuse_errors(problem for problem in (schema.problems if schema else ()) if problem.variable == variable.key)


def check_customer(where: Selection, variable: Variable) -> None:
    """Refuses a value that no run would get."""
    if variable.per_customer and not where.customer:
        message = "Each customer has its own value (per_customer), so no run would get this one."
        raise Refusal(Problem("per-customer", message, "Name the customer with --customer.", variable=variable.key))


def variable_named(snapshot: Snapshot, scope: Scope, name: str) -> Variable:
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


def looks_like_a_kind(text: str) -> bool:
    return bool(re.match(rf"\{{\s*({'|'.join(VALUE_KINDS)})\s*:", text))


def as_yaml(text: str, variable: Variable) -> str:
    try:
        typed(text, Variable(variable.key))  # Text that is too long, or not Unicode, cannot even be written down.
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
    has_a_kinds_key = isinstance(node, nodes.Mapping) and not VALUE_KINDS.keys().isdisjoint(node.entries)
    return f"{{literal: {yaml_text.one_line(node)}}}" if has_a_kinds_key else yaml_text.one_line(node)


def lines_as_list(text: str, variable: Variable) -> str:
    """Rewrite a list that spans several lines as one line in brackets. Any other text stays as it is."""
    if variable.type != "list" or "\n" not in text or text.lstrip().startswith("["):
        return text
    spelled = yaml_text.string if variable.items in (*TEXT_TYPES, "json") else yaml_text.flow
    items = list_items(text.strip().removesuffix(","), variable)
    return f"[{', '.join(map(spelled, items))}]"


def _refuse_misspelt_kind(text: str, variable: Variable) -> None:
    key = re.match(r"\{\s*(\w+)\s*:", text)
    kind = closest(key[1], VALUE_KINDS) if key else None
    # JSON may have any key, so there only the marker of a reference's target shows the mistake.
    marker = KINDS[kind].marker if kind in KINDS else ""
    if kind and (variable.type != "json" or (marker and marker in text)):
        hint = f'Did you mean "{kind}"? To keep it as it is, write it inside {{literal: ...}}.'
        raise BadValue("unknown-key", "No kind of value has this key.", hint)


def parsed(text: str) -> nodes.Node:
    try:
        node, problems = nodes.parse(text.encode(), "")
        refuse_errors(problems)
    except Refusal as refusal:
        raise BadValue.of(refusal.problems[0]) from None
    return node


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


# One variable's entry in one file of values, read and changed as a form has it: a kind and its text.

PLAIN, NULL = "plain", "null"


class Written(NamedTuple):
    kind: str
    """PLAIN, NULL or one of VALUE_KINDS."""
    text: str = ""
    option: str | None = None
    """The `version` or the `default` of a reference."""


class Slot:
    def __init__(self, snapshot: Snapshot, where: Selection, name: str) -> None:
        """Raises Refusal if the selection or the variable does not exist."""
        self.where = checked(snapshot, where)
        self._snapshot = snapshot
        self._scope = scope_for(snapshot, self.where)
        self.variable = variable_named(snapshot, self._scope, name)
        if snapshot.was_secret(self.variable, self.where.job):
            self.variable = self.variable._replace(secret=True, choices=())
        if not applies(self.variable.environments, self.where.environment):
            raise Refusal(
                Problem("not-in-environment", f"It does not exist in {self.where.environment}.", variable=name)
            )
        self.place: Place = place_of(self.where, self.variable)
        self.path = snapshot.layout.path_for(self.place.stem)

    @property
    def written(self) -> Written | None:
        """None if this file does not set it."""
        definition = self._snapshot.settings(self.place).definitions.get(self.variable.key)
        if definition is None:
            return None
        if is_withheld(definition):
            return Written(PLAIN, MASK)
        document, key = self._document()
        return _written(parsed(document.source((key,))), definition)

    def line(self, written: Written) -> str:
        """As YAML. Raises Refusal unless it is a valid value of the variable, other variables aside."""
        variable = self.variable
        check_declaration(self._scope, variable)
        check_customer(self.where, variable)
        self._refuse_pasted_secret(written)
        try:
            line = _line(written, variable)
            node = parsed(f" {line}")
        except BadValue as failure:
            raise Refusal(failure.problem._replace(variable=variable.key)) from None
        scope = self._scope._replace(group=self._scope.schema_of(variable.group))
        source = read_definition(node, Origin(self.place.layer), variable, scope).source
        if isinstance(source, Problem):
            raise Refusal(source._replace(file=None, line=None))
        return line

    def content_with(self, line: str | None) -> bytes:
        """The file with this entry, or for None without one. Every other byte stays."""
        document, key = self._document()
        document.change({(key,): line})
        return document.content

    def refuse_new_name(self, written: Written) -> None:
        """A password in capitals passes for an OS variable's name, but not for one that the documents read already."""
        if self.variable.secret and written.kind == ENV.name:
            read = re.compile(rf"""\benv["']?:\s*["']?{re.escape(written.text)}(?!\w)""".encode())
            documents = self._snapshot.documents
            if not any(read.search(documents.read(path)) for path in walk(documents)):
                message = "No value reads an OS variable of this name yet, so it may be the secret itself."
                hint = 'Nothing is saved. If it is a name, type it again and tick "This is a new OS variable\'s name".'
                raise Refusal(Problem("bad-value", message, hint, variable=self.variable.key))

    def _refuse_pasted_secret(self, written: Written) -> None:
        usual = KINDS[written.kind].usual_target if written.kind in KINDS else None
        if self.variable.secret and usual and written != self.written:
            pattern, words = usual
            if not re.fullmatch(pattern, written.text):
                message = f"This is not {words}, so it may be the secret itself. Nothing is saved."
                hint = "Say where the secret is kept. An unusual name or path can be written in the files."
                raise Refusal(Problem("bad-value", message, hint, variable=self.variable.key))

    def _document(self) -> tuple[Editable, str]:
        exists = self._snapshot.layout.path(self.place.stem)
        document = Editable(self.path, self._snapshot.documents.read(self.path) if exists else b"")
        key = written_keys(document, self._scope, self.where).get(self.variable.key)
        return document, key or key_in_file(self.where, self.variable)


def _written(node: nodes.Node, definition: Definition) -> Written:
    source = definition.source
    if source == Literal(None):
        return Written(NULL)
    if not isinstance(node, nodes.Mapping) or (isinstance(source, Literal) and [*node.entries] != ["literal"]):
        text = _text(node)
        return Written("literal" if looks_like_a_kind(text) else PLAIN, text)
    if isinstance(source, Reference):
        options = (node.entries[name] for name in VALUE_KINDS[source.kind] if name in node.entries)
        return Written(source.kind, source.target, next(map(_option, options), None))
    kind = "literal" if isinstance(source, Literal) else "template" if isinstance(source, Template) else "expr"
    return Written(kind, _text(node.entries[kind]))


def _text(node: nodes.Node) -> str:
    return node.text if isinstance(node, nodes.Scalar) else yaml_text.one_line(node)


def _option(node: nodes.Node) -> str:
    """As YAML where bare text would mean something else: an empty field is no option at all."""
    text = _text(node)
    return yaml_text.one_line(node) if isinstance(node, nodes.Scalar) and (node.null or _is_yaml(text)) else text


def _is_yaml(option: str) -> bool:
    return option in ("", "null") or option.startswith(("'", '"', "[", "{")) or not option.isprintable()


def _line(written: Written, variable: Variable) -> str:
    kind, text, option = written
    typed(text + (option or ""), Variable(variable.key))
    if kind == NULL:
        return "null"
    if kind not in (PLAIN, *VALUE_KINDS):
        raise BadValue("bad-value", "There is no such kind of value.", "Choose one from the list.")
    if kind == PLAIN and looks_like_a_kind(text):
        message = "A plain value is never expanded, but this one is written like another kind."
        raise BadValue("unexpanded-name", message, "Choose that kind, or keep it as it is with {literal: ...}.")
    if kind == PLAIN:
        return as_yaml(text, variable)
    if kind == "literal":
        text = lines_as_list(text, variable)
        is_data = variable.type in ("list", "json") and text.startswith(("[", "{"))
        return f"{{literal: {yaml_text.one_line(parsed(text)) if is_data else yaml_text.string(text)}}}"
    extra = ""
    if option is not None and VALUE_KINDS[kind]:
        value = yaml_text.one_line(parsed(option)) if _is_yaml(option) else yaml_text.flow(option)
        extra = f", {VALUE_KINDS[kind][0]}: {value}"
    return f"{{{kind}: {yaml_text.flow(text)}{extra}}}"
