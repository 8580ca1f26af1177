"""One variable's entry in one file of values, read and changed as a form has it: a kind and its text."""

import re
from typing import NamedTuple

from configsvc.model import nodes, yaml_text
from configsvc.model.definitions import MASK, Definition, Literal, Origin, Reference, Template, is_withheld
from configsvc.model.documents import walk
from configsvc.model.layout import Place
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.snapshot import Snapshot
from configsvc.model.splice import Editable
from configsvc.model.types import typed
from configsvc.model.value_reader import KINDS, read_definition
from configsvc.model.variables import Variable, applies
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import checked
from configsvc.sdk import entries

PLAIN, NULL = "plain", "null"

_USUAL_PLACES = {
    "env": (re.compile(r"[A-Z_][A-Z0-9_]*"), "an OS variable's name of capitals, digits and underscores"),
    "file": (
        re.compile(r"((\.{0,2}|~|[A-Za-z]:)/|(\.{1,2}|[A-Za-z]:|\\)\\)[\w ./\\@$-]+"),
        "a path such as /run/db or ./db",
    ),
}


class Written(NamedTuple):
    kind: str
    """PLAIN, NULL or one of KINDS."""
    text: str = ""
    option: str | None = None
    """The version of a Vault secret, or the default of an OS variable."""


class Slot:
    def __init__(self, snapshot: Snapshot, where: Selection, name: str) -> None:
        """Raises Refusal if the selection or the variable does not exist."""
        self.where = checked(snapshot, where)
        self._snapshot = snapshot
        self._scope = entries.scope_for(snapshot, self.where)
        self.variable = entries.variable_named(snapshot, self._scope, name)
        if snapshot.was_secret(self.variable, self.where.job):
            self.variable = self.variable._replace(secret=True, choices=())
        if not applies(self.variable.environments, self.where.environment):
            raise Refusal(
                Problem("not-in-environment", f"It does not exist in {self.where.environment}.", variable=name)
            )
        self.place: Place = entries.place_of(self.where, self.variable)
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
        return _written(entries.parsed(document.source((key,))), definition)

    def line(self, written: Written) -> str:
        """As YAML. Raises Refusal unless it is a valid value of the variable, other variables aside."""
        variable = self.variable
        entries.check_declaration(self._scope, variable)
        entries.check_customer(self.where, variable)
        self._refuse_pasted_secret(written)
        try:
            line = _line(written, variable)
            node = entries.parsed(f" {line}")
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
        if self.variable.secret and written.kind == "env":
            read = re.compile(rf"""\benv["']?:\s*["']?{re.escape(written.text)}(?!\w)""".encode())
            documents = self._snapshot.documents
            if not any(read.search(documents.read(path)) for path in walk(documents)):
                message = "No value reads an OS variable of this name yet, so it may be the secret itself."
                hint = 'Nothing is saved. If it is a name, type it again and tick "This is a new OS variable\'s name".'
                raise Refusal(Problem("bad-value", message, hint, variable=self.variable.key))

    def _refuse_pasted_secret(self, written: Written) -> None:
        if self.variable.secret and written.kind in _USUAL_PLACES and written != self.written:
            shape, words = _USUAL_PLACES[written.kind]
            if not shape.fullmatch(written.text):
                message = f"This is not {words}, so it may be the secret itself. Nothing is saved."
                hint = "Say where the secret is kept. An unusual name or path can be written in the files."
                raise Refusal(Problem("bad-value", message, hint, variable=self.variable.key))

    def _document(self) -> tuple[Editable, str]:
        exists = self._snapshot.layout.path(self.place.stem)
        document = Editable(self.path, self._snapshot.documents.read(self.path) if exists else b"")
        key = entries.written_keys(document, self._scope, self.where).get(self.variable.key)
        return document, key or entries.key_in_file(self.where, self.variable)


def _written(node: nodes.Node, definition: Definition) -> Written:
    source = definition.source
    if source == Literal(None):
        return Written(NULL)
    if not isinstance(node, nodes.Mapping) or (isinstance(source, Literal) and [*node.entries] != ["literal"]):
        text = _text(node)
        return Written("literal" if entries.looks_like_a_kind(text) else PLAIN, text)
    if isinstance(source, Reference):
        options = (node.entries[name] for name in KINDS[source.kind] if name in node.entries)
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
    if kind not in (PLAIN, *KINDS):
        raise BadValue("bad-value", "There is no such kind of value.", "Choose one from the list.")
    if kind == PLAIN and entries.looks_like_a_kind(text):
        message = "A plain value is never expanded, but this one is written like another kind."
        raise BadValue("unexpanded-name", message, "Choose that kind, or keep it as it is with {literal: ...}.")
    if kind == PLAIN:
        return entries.as_yaml(text, variable)
    if kind == "literal":
        text = entries.lines_as_list(text, variable)
        is_data = variable.type in ("list", "json") and text.startswith(("[", "{"))
        return f"{{literal: {yaml_text.one_line(entries.parsed(text)) if is_data else yaml_text.string(text)}}}"
    extra = ""
    if option is not None and KINDS[kind]:
        value = yaml_text.one_line(entries.parsed(option)) if _is_yaml(option) else yaml_text.flow(option)
        extra = f", {KINDS[kind][0]}: {value}"
    return f"{{{kind}: {yaml_text.flow(text)}{extra}}}"
