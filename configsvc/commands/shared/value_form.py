"""Read and edit one variable's entry in a values file as a web form shows it: a kind of value and its text."""

import re
from typing import NamedTuple

from configsvc.commands.shared.value_entries import (
    as_yaml,
    check_customer,
    check_declaration,
    key_in_file,
    lines_as_list,
    looks_like_a_kind,
    parsed,
    place_of,
    scope_for,
    variable_named,
    written_keys,
)
from configsvc.documents.contents import walk
from configsvc.documents.layout import Place
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_reader import is_value_kind, options_of, read_definition
from configsvc.documents.yaml import parser as nodes
from configsvc.documents.yaml import writer as yaml_text
from configsvc.documents.yaml.editing import Editable
from configsvc.model.definitions import MASK, Definition, Literal, Origin, Reference, Template, is_withheld
from configsvc.model.kinds import all_kinds
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.references import ENV
from configsvc.model.types import typed
from configsvc.model.variables import Variable, applies
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import check_selection

PLAIN, NULL = "plain", "null"


class Written(NamedTuple):
    kind: str
    """PLAIN, NULL or one of `value_kinds()`."""
    text: str = ""
    option: str | None = None
    """The `version` or the `default` of a reference."""


class ValueEntry:
    """One variable's entry in the values file of a selection."""

    def __init__(self, snapshot: Snapshot, where: Selection, name: str) -> None:
        """Raise Refusal if the selection or the variable does not exist."""
        self.where = check_selection(snapshot, where)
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
        """Return the current entry, or None if this file does not set the variable."""
        definition = self._snapshot.file_settings(self.place).definitions.get(self.variable.key)
        if definition is None:
            return None
        if is_withheld(definition):
            return Written(PLAIN, MASK)
        document, key = self._document()
        return _written(parsed(document.source((key,))), definition)

    def line(self, written: Written) -> str:
        """Convert an entry to YAML. Raise Refusal if it is not valid for the variable, ignoring other variables."""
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
        """Return the file's content with the entry set, or removed for None. All other bytes are unchanged."""
        document, key = self._document()
        document.change({(key,): line})
        return document.content

    def refuse_new_name(self, written: Written) -> None:
        """Refuse an OS variable's name that no document uses yet, since it may be a password in capitals."""
        if self.variable.secret and written.kind == ENV.name:
            read = re.compile(rf"""\benv["']?:\s*["']?{re.escape(written.text)}(?!\w)""".encode())
            documents = self._snapshot.documents
            if not any(read.search(documents.read(path)) for path in walk(documents)):
                message = "No value reads an OS variable of this name yet, so it may be the secret itself."
                hint = 'Nothing is saved. If it is a name, type it again and tick "This is a new OS variable\'s name".'
                raise Refusal(Problem("bad-value", message, hint, variable=self.variable.key))

    def _refuse_pasted_secret(self, written: Written) -> None:
        usual = kind.usual_target if (kind := all_kinds().get(written.kind)) else None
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
        options = (node.entries[name] for name in options_of(source.kind) if name in node.entries)
        return Written(source.kind, source.target, next(map(_option, options), None))
    kind = "literal" if isinstance(source, Literal) else "template" if isinstance(source, Template) else "expr"
    return Written(kind, _text(node.entries[kind]))


def _text(node: nodes.Node) -> str:
    return node.text if isinstance(node, nodes.Scalar) else yaml_text.one_line(node)


def _option(node: nodes.Node) -> str:
    """Format an option for the form, as YAML if plain text would be misread. An empty field means no option."""
    text = _text(node)
    return yaml_text.one_line(node) if isinstance(node, nodes.Scalar) and (node.null or _is_yaml(text)) else text


def _is_yaml(option: str) -> bool:
    return option in ("", "null") or option.startswith(("'", '"', "[", "{")) or not option.isprintable()


def _line(written: Written, variable: Variable) -> str:
    kind, text, option = written
    typed(text + (option or ""), Variable(variable.key))
    if kind == NULL:
        return "null"
    if kind != PLAIN and not is_value_kind(kind):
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
    if option is not None and options_of(kind):
        value = yaml_text.one_line(parsed(option)) if _is_yaml(option) else yaml_text.flow(option)
        extra = f", {options_of(kind)[0]}: {value}"
    return f"{{{kind}: {yaml_text.flow(text)}{extra}}}"
