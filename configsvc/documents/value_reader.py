"""Read the values in a document: a schema's defaults or fallback, or a file of values.

Each value is a literal, a reference, a template or an expression.
"""

import re
from contextlib import suppress
from typing import NamedTuple

from configsvc.documents.contents import Documents
from configsvc.documents.expressions import parse_expression, quoted_texts
from configsvc.documents.layout import Place
from configsvc.documents.name_lookup import Scope
from configsvc.documents.schema_reader import read_root
from configsvc.documents.yaml.fields import COMMA_HINT, is_empty, is_null
from configsvc.documents.yaml.parser import Mapping, Node, Scalar, Sequence
from configsvc.model.constraints import accepted, stored_secret, with_value
from configsvc.model.data import Data
from configsvc.model.definitions import (
    Definition,
    Expression,
    Layer,
    Literal,
    Origin,
    Reference,
    Source,
    Template,
    is_of_one_environment,
)
from configsvc.model.kinds import KINDS, all_kinds, is_installed, kind_named, may_be_plugin, missing_plugin
from configsvc.model.numbers import exact
from configsvc.model.passwords import UNKNOWN_PART, holds_password
from configsvc.model.problems import (
    AMBIGUOUS_JSON,
    OPEN_PASSWORD,
    PASTED_YAML,
    SECRET_LITERAL,
    UNMARKED_SECRET,
    BadValue,
    Problem,
    closest,
    suggest,
)
from configsvc.model.references import SEALED, Kind
from configsvc.model.templates import mentioned_names, parse_path, parse_template
from configsvc.model.text import pasted_text_warning
from configsvc.model.types import TEXT_TYPES, unclear_lines
from configsvc.model.variables import Variable, applies

_OTHER_KINDS = ("template", "expr", "literal")
"""The kinds of value that are not references."""
COMPUTING_KINDS = ("template", "expr")
"""The kinds that can refer to another variable."""

_EVERYWHERE = "wherever the files are read, including any server"
PLUGIN_HINT = f"If it is a plug-in's kind, install that plug-in {_EVERYWHERE}."

_RESERVED = {name: kind for name, kind in KINDS.items() if kind.reserved_in_json}
_ESCAPED_PATH = r"[C-Z]:[\a-\r\x1b]\w"
_JSON_NUMBER = r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?"
_VERSION_KEY = "v[ersion]{2,7}"
"""The key `version`, or a misspelling of it."""
_JSON_SCALAR = f"true|false|{_JSON_NUMBER}"


class Settings(NamedTuple):
    """The definitions in one file of values, or the defaults in one schema."""

    definitions: dict[str, Definition]
    """By variable key."""
    problems: tuple[Problem, ...] = ()
    """The problems of the document as a whole. An invalid value is the source of its own definition instead."""
    readable: bool = True
    consulted: tuple[str, ...] = ()
    """The paths, without extension, of the other documents that it was checked against. The Snapshot fills this in."""

    @property
    def all_problems(self) -> list[Problem]:
        invalid = [d.source for d in self.definitions.values() if isinstance(d.source, Problem)]
        return [*self.problems, *invalid]


NO_SETTINGS = Settings({})


def value_kinds() -> dict[str, tuple[str, ...]]:
    """Return each kind of value, with the other keys that it takes. This imports every plug-in."""
    return {kind: options_of(kind) for kind in (*all_kinds(), *_OTHER_KINDS)}


def is_value_kind(key: str) -> bool:
    return key in _OTHER_KINDS or is_installed(key)


def options_of(kind: str) -> tuple[str, ...]:
    """Return the other keys that a kind of value takes. Raises BadValue for a broken plug-in."""
    return tuple(kind_named(kind).options) if kind not in _OTHER_KINDS and is_installed(kind) else ()


def read_defaults(scope: Scope) -> Settings:
    """Read the defaults of the scope's group or job."""
    definitions, problems = {}, []
    if schema := scope.group or scope.job:
        for name, (node, line) in schema.defaults.items():
            variable, origin = schema.variables[name], Origin(Layer.DEFAULT, schema.file, line)
            definitions[variable.key] = read_definition(node, origin, variable, scope)
            problems += _warnings(node, definitions[variable.key], variable)
    return Settings(definitions, tuple(problems))


def read_settings(documents: Documents, file: str, place: Place, scope: Scope) -> Settings:
    """Read one file of values."""
    problems: list[Problem] = []
    root = read_root(documents, file, "name: value", problems)
    if root is None:
        return Settings({}, tuple(p._replace(environment=place.environment) for p in problems), readable=False)
    return read_entries(root, Origin(place.layer, file, None, place.environment), scope, problems)


def read_fallback(scope: Scope) -> Settings:
    """Read the fallback values of the scope's group or job. Their origins have no environment."""
    schema = scope.group or scope.job
    if schema is None or schema.fallback is None:
        return NO_SETTINGS
    layer = Layer.JOB if schema.is_job else Layer.GROUP
    return read_entries(schema.fallback.values, Origin(layer, schema.file), scope, [])


def read_entries(root: Mapping, where: Origin, scope: Scope, problems: list[Problem]) -> Settings:
    """Read a mapping of names to values. The result has `problems` too."""
    definitions: dict[str, Definition] = {}
    layer, file, _, environment = where
    if all(schema.readable for schema in (scope.group, scope.job) if schema):
        for name, node in root.entries.items():
            origin = Origin(layer, file, root.lines[name], environment)
            try:
                variable = _variable(name, node, environment, scope)
                if variable and variable.key in definitions:
                    message = f"{variable.key} is set twice, first on line {definitions[variable.key].origin.line}."
                    raise BadValue("duplicate-key", message, "Keep one of them.")
            except BadValue as failure:
                problems.append(failure.problem._replace(file=file, line=origin.line))
                continue
            if variable:
                own_scope = scope if scope.group else scope._replace(group=scope.schema_of(variable.group))
                definitions[variable.key] = read_definition(node, origin, variable, own_scope)
                problems += _warnings(node, definitions[variable.key], variable)
    return Settings(definitions, tuple(problem._replace(environment=environment) for problem in problems))


def _variable(name: str, node: Node, environment: str | None, scope: Scope) -> Variable | None:
    """Return the variable that a key names, or None if its schema is unreadable, which is reported elsewhere."""
    variable: Variable | None
    if scope.group:
        if name not in scope.group.variables:
            where = f"in the group {scope.group.name}"
            raise BadValue.of(scope.suggester.unknown("variable", name, scope.group.variables, where))
        variable = scope.group.variables[name]
    elif isinstance(node, Mapping) and name in scope.groups and not scope.find(name):
        hint = f"Write each variable on a line of its own, as {name}.NAME: value."
        raise BadValue("unknown-variable", f'"{name}" is a group, not a variable.', hint)
    elif name == "load" and scope.job and not scope.find(name):
        raise BadValue("unknown-variable", "A job's `load` belongs in its schema.", f"Move it to {scope.job.file}.")
    elif (key := scope.bind(name)).startswith("run."):
        raise BadValue("unknown-variable", f"{key} is not a variable that can be set.", "Remove it.")
    else:
        variable = scope.variable(key)
    if variable and environment and not applies(variable.environments, environment):
        message = f"{variable.key} does not exist in {environment}."
        raise BadValue("not-in-environment", message, f"Remove it here, or extend `environments` in {variable.file}.")
    return variable


def read_definition(node: Node, origin: Origin, variable: Variable, scope: Scope) -> Definition:
    """Read one value. If it is invalid, the definition's source is the Problem."""
    try:
        kind = _kind(node, variable)
        if kind is None or not isinstance(node, Mapping):
            return Definition(_plain(node, variable, scope), origin)
        fallback = node.entries.get("default")
        source = _source(kind, node, variable, scope)
        if is_of_one_environment(source) and (origin.layer is Layer.DEFAULT or origin.is_fallback):
            message = "A sealed value belongs to one environment, so it cannot be a default or a fallback."
            raise BadValue("bad-value", message, "Give each environment its own with `ctx secret set`.")
        return Definition(source, origin, fallback and _fallback(fallback, variable, scope))
    except BadValue as failure:
        problem = failure.problem._replace(
            file=origin.file, line=origin.line, environment=origin.environment, variable=variable.key
        )
        return Definition(problem, origin)


def _warnings(node: Node, definition: Definition, variable: Variable) -> list[Problem]:
    """Warn about a password in clear text, an ambiguous list or mapping, and unquoted text that looks pasted."""
    origin = definition.origin
    data = node.entries["default"] if definition.fallback and isinstance(node, Mapping) else node
    is_data = isinstance(definition.fallback or definition.source, Literal) and not _is_marked_literal(data)
    if is_data and (kind := _resembled_kind(data)):
        message = f"This is JSON data, but {{{kind}: ...}} looks like a reference."
        hint = (
            "To read the secret, make the reference the whole value of a variable with `secret: true`. "
            "To keep the data as it is, write it inside {literal: ...}."
        )
        return [Problem(AMBIGUOUS_JSON, message, hint, origin.file, origin.line, variable=variable.key, warning=True)]
    if holds_password(_literal_text(node, definition)):
        message = "This seems to hold a password, and whoever may view the store could read it."
        hint = (
            "Give the password a variable with `secret: true`, and build this value with {template: ...}. "
            "Text that holds no password can be written as {literal: ...}."
        )
        return [Problem(OPEN_PASSWORD, message, hint, origin.file, origin.line, variable=variable.key, warning=True)]
    if not variable.secret and _reads_password(definition):
        message = "This takes a password from an OS variable, but is not secret, so logs could show it."
        hint = "Add `secret: true` to the variable. If that part is not a password, give it a variable of its own."
        return [Problem(UNMARKED_SECRET, message, hint, origin.file, origin.line, variable=variable.key, warning=True)]
    written = node.entries.get("literal") or node.entries.get("default") if isinstance(node, Mapping) else node
    if isinstance(written, Scalar) and (problem := unclear_lines(written.text, variable)):
        return [problem._replace(file=origin.file, line=origin.line, variable=variable.key, warning=True)]
    texts = [node] if variable.type in (*TEXT_TYPES, "list") and not variable.secret else []
    if isinstance(node, Mapping):
        texts = [] if variable.type == "json" else [v for k, v in node.entries.items() if k != "literal"]
    hint = "Type it again, or put it in straight quotes to keep it as it is."
    return [
        Problem(PASTED_YAML, found.message, hint, origin.file, origin.line, variable=variable.key, warning=True)
        for text in texts
        for item in (text.items if isinstance(text, Sequence) else [text])
        if isinstance(item, Scalar) and item.plain and (found := pasted_text_warning(item.text))
    ]


def _is_marked_literal(node: Node) -> bool:
    return isinstance(node, Mapping) and list(node.entries) == ["literal"]


def _resembled_kind(node: Node, is_nested: bool = False) -> str | None:
    """Return the kind of reference that JSON data could be mistaken for. Inside other data, it takes a `#KEY`."""
    if isinstance(node, Scalar):
        return None
    if kind := stored_secret_kind(node, needs_key=is_nested):
        return kind
    items = node.items if isinstance(node, Sequence) else node.entries.values()
    return next(filter(None, (_resembled_kind(item, is_nested=True) for item in items)), None)


def stored_secret_kind(node: Node, needs_key: bool) -> str | None:
    """Return the kind of a mapping that is written like a valid reference of a kind that json does not reserve.

    A bare word, as in `{aws: eu-west-1}`, is far more often data than the name of a secret.
    """
    if not isinstance(node, Mapping) or len(node.entries) > 2:
        return None
    for key, target in node.entries.items():
        if key in _RESERVED or not isinstance(target, Scalar) or target.null or (needs_key and "#" not in target.text):
            continue
        others = node.entries.keys() - {key}
        is_likely = others or key == SEALED.name or _is_more_than_a_word(target.text) or target.text.startswith("arn:")
        is_text = not (target.plain and re.fullmatch(_JSON_SCALAR, target.text))
        if is_likely and is_text and all(re.fullmatch(_VERSION_KEY, k) for k in others) and is_installed(key):
            try:
                kind = kind_named(key)
            except BadValue:
                return key  # A broken plug-in cannot say what its targets look like.
            with suppress(BadValue):
                (kind.check or str)(target.text)
                return key
    return None


def _is_more_than_a_word(target: str) -> bool:
    return "#" in target or "/" in target


def refuse_missing_plugin(key: str, target: str) -> None:
    """Raise BadValue that names an unknown kind, if its target is unlike a password and the key is not a typo."""
    if may_be_plugin(key) and _is_more_than_a_word(target) and not closest(key, value_kinds()):
        raise missing_plugin(key, _EVERYWHERE)


def _reads_password(definition: Definition) -> bool:
    """Return whether a template has an OS variable where a password goes.

    A digit replaces each OS variable for the check, because a digit is also valid as a port.
    """
    parts = definition.source.parts if isinstance(definition.source, Template) else ()
    texts = (part if isinstance(part, str) else "0" if isinstance(part, Reference) else UNKNOWN_PART for part in parts)
    return any(isinstance(part, Reference) for part in parts) and holds_password("".join(texts))


def _literal_text(node: Node, definition: Definition) -> Data:
    """Return the text that the document itself supplies, unless it is marked as `{literal: ...}`."""
    match definition:
        case Definition(Template(_, parts)):
            return "".join(part if isinstance(part, str) else UNKNOWN_PART for part in parts)
        case Definition(Expression() as expression):
            return "".join(UNKNOWN_PART if text is None else text for text in quoted_texts(expression))
        case Definition(Reference(), _, Literal() as fallback) if isinstance(node, Mapping):
            return _literal_text(node.entries["default"], Definition(fallback, definition.origin))
        case Definition(Literal(data)) if not _is_marked_literal(node):
            return data
    return None


def _kind(node: Node, variable: Variable) -> str | None:
    """Return the kind of value that a mapping is, or None for plain data."""
    if not isinstance(node, Mapping):
        return None
    keys = list(node.entries)
    # Which mappings are data must not depend on the release or on the installed plug-ins.
    may_be_data = variable.type == "json" and not variable.secret
    kind = next((k for k in keys if k in _OTHER_KINDS or k in _RESERVED or (not may_be_data and is_installed(k))), None)
    options = options_of(kind) if kind else ()
    extra = [key for key in keys if key != kind and key not in options]
    if kind and not extra:
        return kind
    if may_be_data:
        if kind is None or not all(closest(key, options) or is_empty(node.entries[key]) for key in extra):
            return None
        hint = "Correct its keys, or mark it as data with {literal: ...}."
        raise BadValue("bad-value", f"This is neither clearly JSON nor a complete {{{kind}: ...}}.", hint)
    for key, target in node.entries.items() if kind is None else ():
        refuse_missing_plugin(key, target.text if isinstance(target, Scalar) else "")
    raise _bad_keys(node, kind, extra, variable)


def _bad_keys(node: Mapping, kind: str | None, extra: list[str], variable: Variable) -> BadValue:
    kinds = value_kinds()
    if any(key in kinds for key in extra):
        return BadValue("bad-value", "A value can be of one kind only.", f"Keep one of {', '.join(kinds)}.")
    if not extra or is_empty(node.entries[extra[0]]):
        hint = COMMA_HINT if kind else f"Put text that starts with a brace in quotes, or use {', '.join(kinds)}."
        if extra and extra[0].partition(":")[0] in kinds:
            hint = "Put a space after the colon."
        return BadValue("bad-value", "Expected `kind: value` in the braces.", hint)
    # In a secret's place, an unknown key may be a piece of the secret.
    shown = "this key" if variable.secret else f'the key "{extra[0]}"'
    if kind is None:
        hint = suggest(extra[0], kinds) + f" {PLUGIN_HINT}" * may_be_plugin(extra[0])
        return BadValue("unknown-key", f"No kind of value has {shown}.", hint)
    hint = suggest(extra[0], options) if (options := options_of(kind)) else "Remove it."
    if kind not in _OTHER_KINDS and "#KEY" in (syntax := kind_named(kind).syntax) and not closest(extra[0], options):
        hint += f" To read one key, write {{{kind}: {syntax}}}."
    return BadValue("unknown-key", f"{{{kind}: ...}} does not take {shown}.", hint)


def _source(kind: str, node: Mapping, variable: Variable, scope: Scope) -> Source:
    argument = node.entries[kind]
    if kind == "literal":
        return _literal(argument, variable)
    if not isinstance(argument, Scalar) or argument.null or (kind != "template" and not argument.text.strip()):
        raise BadValue("bad-value", f'Expected text after "{kind}:".', "Put it in quotes.")
    text = argument.text
    if kind in COMPUTING_KINDS:
        return _computed(kind, text, variable, scope)
    return _reference(kind_named(kind), text, node)


def _reference(kind: Kind, target: str, node: Mapping) -> Reference:
    if kind.check:
        kind.check(target)
    written = node.entries[kind.name]
    if kind.has_optional_key and "#" not in target and isinstance(written, Scalar) and written.has_tight_comment:
        hint = "For a key, remove the space before the #. For a comment, put a space after it."
        raise BadValue("bad-reference", "The text after the name is a comment, so it selects no key.", hint)
    if kind.is_local_path:
        parse_path(target)
    return Reference(kind.name, target, _version(kind, node.entries.get("version")))


def marked_reference(node: Node) -> tuple[Kind, str] | None:
    """Return the kind and target of a mapping that holds a reference which cannot be mistaken for other data."""
    for key, target in node.entries.items() if isinstance(node, Mapping) else ():
        if (kind := _RESERVED.get(key)) and kind.marker and isinstance(target, Scalar) and kind.marker in target.text:
            return kind, target.text
    return None


def _version(kind: Kind, node: Node | None) -> int | str | None:
    if node is None:
        return None
    if kind.version_syntax:
        pattern, expected = kind.version_syntax
        if not isinstance(node, Scalar) or node.null or not re.fullmatch(pattern, node.text):
            raise BadValue("bad-value", f"Expected the version to be {expected}.", "Remove it to get the latest.")
        return node.text
    # Vault treats zero and negative numbers as "the latest", which would not pin anything.
    if not isinstance(node, Scalar) or not re.fullmatch("0*[1-9][0-9]{0,8}", node.text):
        raise BadValue("bad-value", "Expected the version to be a number from 1.", "Remove it to get the latest.")
    return int(node.text)


def _computed(kind: str, text: str, variable: Variable, scope: Scope) -> Template | Expression:
    if kind == "expr" and "decimal" in (variable.type, variable.items):
        hint = "Use a template, or make the variable an int (cents, say) or a string."
        raise BadValue("bad-expression", "An expression cannot yield a decimal: CEL has only doubles.", hint)
    try:
        source = parse_expression(text, scope) if kind == "expr" else parse_template(text, scope.bind)
    except BadValue as failure:
        if variable.secret and failure.problem.code == "unknown-variable":
            # The name may be a password that was typed here by mistake.
            problem = failure.problem._replace(message="This secret is computed from a name that is not a variable.")
            raise BadValue.of(problem) from None
        raise
    if variable.secret and all(isinstance(part, str) for part in source.parts):
        raise stored_secret()
    return source


def _fallback(node: Node, variable: Variable, scope: Scope) -> Literal:
    if is_empty(node):
        raise BadValue("empty-option", 'The option "default" has no value.', 'Write "" or null, or remove it.')
    kind = _kind(node, variable)
    if kind == "literal" and isinstance(node, Mapping):
        return _literal(node.entries[kind], variable)
    if kind:
        hint = 'Make this variable optional, and choose in another: {expr: "a != null ? a : b"}.'
        raise BadValue("bad-value", "The default of an OS variable is a literal.", hint)
    return _plain(node, variable, scope)


def _plain(node: Node, variable: Variable, scope: Scope) -> Literal:
    if not variable.secret:
        _check_meant_as_data(node, scope)
    return _literal(node, variable)


def _check_meant_as_data(node: Node, scope: Scope) -> None:
    """Refuse plain data that was almost certainly meant as something else. `{literal: ...}` skips this check."""
    keep = "or {literal: ...} to keep it as it is."
    if not isinstance(node, Scalar):
        if marked_reference(node):
            hint = f"Give the secret a variable, and build this with {{expr: ...}}; {keep}"
            raise BadValue("bad-value", "A reference is not read inside other data.", hint)
        for item in node.items if isinstance(node, Sequence) else node.entries.values():
            _check_meant_as_data(item, scope)
    elif name := next(filter(scope.find, mentioned_names(node.text)), None):
        message = f"A plain value is never expanded, but this one holds ${{{name}}}."
        raise BadValue("unexpanded-name", message, f'Write {{template: "..."}} to expand it, {keep}')
    elif (kind := _RESERVED.get(node.text.partition(":")[0])) and _is_lookalike(kind, node.text):
        raise BadValue("bad-value", "This is text, not a reference.", f"Write {{{kind.name}: {kind.syntax}}}, {keep}")
    elif node.text.startswith(":", 1) and re.match(_ESCAPED_PATH, node.text):
        message = "In double quotes, a backslash in this Windows path became a control character."
        raise BadValue("bad-value", message, f"Use single quotes, {keep}")


def _is_lookalike(kind: Kind, text: str) -> bool:
    return bool(kind.lookalike and re.match(f"{kind.name}: ?{kind.lookalike}", text))


def _literal(node: Node, variable: Variable) -> Literal:
    if is_null(node):
        return Literal(None)
    data = _data(node, variable)
    if variable.secret and data != "":
        name, colon, _ = data.partition(":") if isinstance(data, str) else ("", "", "")
        if colon and is_installed(name):
            hint = f"Write it in braces, as {{{name}: {kind_named(name).syntax}}}."
            raise BadValue(SECRET_LITERAL, "This is text, not a reference, and a secret cannot be text.", hint)
        raise stored_secret()
    try:
        return Literal(accepted(data, variable))
    except BadValue as failure:
        raise with_value(failure, data) from None


def _data(node: Node, variable: Variable) -> Data:
    if isinstance(node, Scalar):
        if unclear_lines(node.text, variable):  # A draft is refused. In a published revision, split at commas.
            return [item.strip() for item in node.text.split(",")]
        return node.text
    if variable.type == "json" or (variable.type, variable.items) == ("list", "json"):
        return json_data(node)
    if variable.type != "list" or isinstance(node, Mapping):
        found = "mapping" if isinstance(node, Mapping) else "list"
        hint = "Put it in quotes if it is text, or make the variable's type list or json."
        raise BadValue("wrong-type", f"Expected a value of the type {variable.type}, not a {found}.", hint)
    if not all(isinstance(item, Scalar) for item in node.items):
        raise BadValue("wrong-type", "A list's items are plain values.", "Build it with {expr: ...}, or use json.")
    return [item.text if isinstance(item, Scalar) and not item.null else None for item in node.items]


def json_data(node: Node) -> Data:
    """Convert a node to JSON data. An unquoted scalar is a number or a boolean only if it is written as in JSON."""
    if isinstance(node, Mapping):
        return {key: json_data(item) for key, item in node.entries.items()}
    if isinstance(node, Sequence):
        return [json_data(item) for item in node.items]
    if node.null:
        return None
    if node.plain and node.text in ("true", "false"):
        return node.text == "true"
    if node.plain and (number := re.fullmatch(_JSON_NUMBER, node.text)):
        return exact(node.text) if number[2] or number[3] else int(exact(node.text))
    return node.text
