"""Read the documents that declare groups, jobs and environments, and check that their options are consistent."""

import re
from collections.abc import Collection, Iterable

from configsvc.documents.contents import Documents
from configsvc.documents.schemas import (
    LOAD_FORMATS,
    OPTION,
    ConnectionEntries,
    Environment,
    Fallback,
    Load,
    Schema,
    Use,
    WrittenRule,
)
from configsvc.documents.yaml import parser as nodes
from configsvc.documents.yaml.fields import Fields, Reporter, as_mapping, is_empty
from configsvc.documents.yaml.parser import Mapping, Node, Scalar
from configsvc.model.constraints import compiled, is_below
from configsvc.model.data import Data
from configsvc.model.dates import usable_pattern
from configsvc.model.definitions import Name, Reference
from configsvc.model.encoding import check_code_page
from configsvc.model.numbers import THOUSANDS
from configsvc.model.passwords import UNKNOWN_PART, has_age_key, holds_password, is_password_name
from configsvc.model.problems import (
    SECRET_LITERAL,
    UNMARKED_SECRET,
    BadValue,
    Problem,
    Refusal,
    Suggester,
    suggest,
    unknown,
)
from configsvc.model.templates import parse_path, parse_template
from configsvc.model.types import BOOLEANS, ORDERED_TYPES, TEXT_TYPES, TLS_MODES, TYPES, typed
from configsvc.model.variables import JOB, RETURNS, VARIABLE_NAME, Variable

_SCHEMA_KEYS = ("description", "environments", "variables", "rules", "fallback")
GROUP_KEYS = (*_SCHEMA_KEYS, "connection")
JOB_KEYS = (*_SCHEMA_KEYS, "uses", "returns", "load", "os_variables")
ENVIRONMENT_KEYS = ("description", "extends", "load", "fallbacks", "seal_to")
_FALLBACK_KEYS = ("from", "except", "values")
_RULE_KEYS = ("check", "message", "environments")
_USE_KEYS = ("group", "prefix", "variables")
_LOAD_KEYS = ("file", "optional", "format", "separator", "encoding")

_FLAGS = (
    "required",
    "parameter",
    "state",
    "locked",
    "export",
    "secret",
    "record",
    "per_environment",
    "per_customer",
    "distinct",
    "raw",
)
_CONSTRAINTS = ("choices", "min", "max", "min_length", "max_length", "pattern")
_INPUT_FORMATS = ("format", "thousands")
OPTIONS = (
    "type",
    "items",
    "default",
    "description",
    *_FLAGS,
    *_CONSTRAINTS,
    *_INPUT_FORMATS,
    "environments",
    "export_as",
)
ITEM_TYPES = tuple(name for name in TYPES if name != "list")

_TYPES_FOR_OPTION = {
    "min": ORDERED_TYPES,
    "max": ORDERED_TYPES,
    "format": ("date", "datetime"),
    "thousands": ("int", "decimal", "port"),
}

CONNECTION_KEYS = {
    "url": "A JDBC or SQLAlchemy URL, or one that starts with http, https, ftp, ftps, sftp or ssh.",
    "type": "Without url or driver: what it connects to, such as sftp, https or aws.",
    "driver": "Without url: postgresql, mysql, mariadb, mssql, oracle or another SQLAlchemy dialect.",
    "host": "Without url: the server's name.",
    "port": "Without url: its port, if it is not the default.",
    "database": "Without url: the database, or Oracle's service name.",
    "path": "With type: the folder, or the path under which the service is found.",
    "user": "The user name.",
    "password": "The variable that holds the password, as ${name}.",
    "tls": "disable, prefer, require, verify-ca or verify-full.",
    "tls_ca": "The file of CA certificates that the server's certificate is verified against.",
    "tls_cert": "The file of the client's certificate.",
    "tls_key": "The file of that certificate's key.",
}

_ADDRESS_KEYS = ("type", "driver", "host", "port", "database", "path")
_NAME_HINT = "Use letters, digits, underscores, dots and hyphens, and do not start with a dot or a hyphen."


def read_root(documents: Documents, file: str, example: str, problems: list[Problem]) -> Mapping | None:
    """Return a document's top-level mapping, or None if it cannot be read. Problems are added to the list."""
    try:
        problems += _private_keys(data := documents.read(file), file)
        root, found = nodes.parse(data, file)
    except Refusal as refusal:
        if refusal.problems[-1].file != file:
            raise  # The store failed. Going on would report what the document declares as unknown.
        problems += refusal.problems
        return None
    problems += found
    mapping = as_mapping(root, "the document", example, Reporter(problems, file))
    return mapping if mapping is root or (isinstance(root, Scalar) and root.null) else None


def _private_keys(data: bytes, file: str) -> list[Problem]:
    """Return a warning for each line with an age private key, even in a comment. In a draft, it becomes an error."""
    if not has_age_key(data):
        return []
    from configsvc.model.sealed import misplaced_private_key

    problem = misplaced_private_key().problem._replace(file=file, warning=True)
    return [problem._replace(line=at) for at, line in enumerate(data.split(b"\n"), 1) if has_age_key(line)]


def read_schema(
    documents: Documents, file: str, name: str, is_job: bool, environments: dict[str, str], suggester: Suggester
) -> Schema:
    problems: list[Problem] = []
    root = read_root(documents, file, "variables: {host: {type: string}}", problems)
    if root is None:
        return Schema(name, file, is_job, {}, {}, problems=tuple(problems), readable=False)
    fields = Fields(root, JOB_KEYS if is_job else GROUP_KEYS, Reporter(problems, file, suggester=suggester))
    restriction = fields.environments(environments)
    variables, defaults = _variables(fields, "variables", JOB if is_job else name, restriction, environments)
    return Schema(
        name,
        file,
        is_job,
        variables,
        defaults,
        rules=tuple(filter(None, (_rule(node, fields.reporter, environments) for node in fields.items("rules")))),
        description=fields.text("description") or "",
        environments=restriction,
        uses=tuple(filter(None, (_use(node, fields.reporter) for node in fields.items("uses")))),
        returns=tuple(_variables(fields, "returns", RETURNS, None, environments)[0].values()),
        loads=_loads(fields),
        os_variables=_os_variables(fields),
        connection=_read_connection(fields, variables),
        fallback=_fallback(fields, environments),
        problems=tuple(problems),
    )


def read_environment(
    documents: Documents, file: str, name: str, environments: dict[str, str], suggester: Suggester
) -> Environment:
    problems: list[Problem] = []
    root = read_root(documents, file, "extends: Production", problems) or Mapping({}, 1, {})
    fields = Fields(root, ENVIRONMENT_KEYS, Reporter(problems, file, suggester=suggester))
    parent = fields.text("extends")
    if parent is not None and parent.casefold() not in environments:
        fields.reporter.unknown_environment(parent, environments, fields.line("extends"))
    return Environment(
        name,
        file,
        description=fields.text("description") or "",
        extends=environments.get((parent or "").casefold()),
        extends_line=fields.line("extends"),
        loads=_loads(fields) or (),
        fallbacks=bool(fields.flag("fallbacks")),
        seal_to=_seal_to(fields),
        problems=tuple(problems),
    )


def _seal_to(fields: Fields) -> tuple[str, ...]:
    """Return the valid keys of `seal_to`, and report the others."""
    if not (items := fields.items("seal_to")):
        return ()
    from configsvc.model.sealed import MAX_KEYS, check_public_key

    keys: list[str] = []
    if len(items) > MAX_KEYS:
        fields.invalid("seal_to", f'"seal_to" has more than {MAX_KEYS} keys.', "Let machines share a key.")
    for item in items[:MAX_KEYS]:
        try:
            if (key := check_public_key(item.text if isinstance(item, Scalar) else "")) in keys:
                raise BadValue("duplicate-key", f"The key {key} is listed twice.", "Keep one of them.")
            keys.append(key)
        except BadValue as failure:
            fields.reporter.add(failure.problem, item.line)
    return tuple(keys)


def _variables(
    parent: Fields, section: str, group: str, restriction: tuple[str, ...] | None, environments: dict[str, str]
) -> tuple[dict[str, Variable], dict[str, tuple[Node, int]]]:
    variables, defaults = {}, {}
    declared = as_mapping(parent.node(section), f'"{section}"', "host: {type: string}", parent.reporter)
    for name, node in declared.entries.items():
        line = declared.lines[name]
        if not re.fullmatch(VARIABLE_NAME, name):
            parent.reporter.report("bad-name", f'"{name}" is not a valid name for a variable.', _NAME_HINT, line)
            continue
        variable = Variable(f"{group}.{name}", parent.reporter.file, line, environments=restriction)
        reporter = parent.reporter._replace(variable=variable.key)
        fields = Fields(as_mapping(node, "a variable", f"{name}: {{type: string}}", reporter), OPTIONS, reporter)
        variables[name] = _read_variable(variable, fields, environments)
        if (default := fields.node("default")) is not None:
            defaults[name] = default, fields.line("default")
    if any(variable.export_as for variable in variables.values()):
        _check_exported_names(variables.values(), parent.reporter)
    return variables, defaults


def _check_exported_names(variables: Iterable[Variable], reporter: Reporter) -> None:
    first: dict[str, Variable] = {}
    for variable in variables:
        if (other := first.setdefault(variable.exported_name, variable)) is not variable:
            message = f'{other.key} and {variable.key} are both exported as "{variable.exported_name}".'
            hint = "Change `export_as`, or rename one of them."
            reporter._replace(variable=variable.key).report("name-clash", message, hint, variable.line or 1)


def _export_as(variable: Variable, fields: Fields) -> str | None:
    name = fields.text("export_as")
    if name is not None and variable.group == RETURNS:
        fields.invalid("export_as", "A result is not exported.", "Remove `export_as`.")
    elif name is not None and not re.fullmatch(VARIABLE_NAME, name):
        fields.invalid("export_as", f'"{name}" is not a valid name for a variable.', _NAME_HINT)
    elif name != variable.name:
        return name
    return None


def _fallback(parent: Fields, environments: dict[str, str]) -> Fallback | None:
    if (node := parent.node("fallback")) is None:
        return None
    reporter = parent.reporter
    fields = Fields(
        as_mapping(node, '"fallback"', "fallback: {values: {host: dev-db}}", reporter), _FALLBACK_KEYS, reporter
    )
    values = as_mapping(fields.node("values"), '"values"', "values: {host: dev-db}", reporter)
    return Fallback(values, fields.text("from") or "", fields.environments(environments, "except") or ())


def _read_variable(variable: Variable, fields: Fields, environments: dict[str, str]) -> Variable:
    """Add the declared options to `variable`, which already has its key, location and group's environments."""
    flags = {flag: value for flag in _FLAGS if fields.node(flag) and (value := fields.flag(flag)) is not None}
    own = fields.environments(environments)
    inherited = variable.environments
    variable = variable._replace(
        type=fields.choice("type", TYPES) or "string",
        items=fields.choice("items", ITEM_TYPES) or "string",
        description=fields.text("description") or "",
        min_length=fields.count("min_length"),
        max_length=fields.count("max_length"),
        environments=inherited if own is None else tuple(e for e in own if inherited is None or e in inherited),
        export_as=_export_as(variable, fields),
        **flags,  # type: ignore[arg-type]
    )
    if fields.text("type") in (None, variable.type):
        variable = _with_constraints(_with_input_format(variable, fields), fields)
        _check_consistency(variable, fields)
    if "secret" not in flags and variable.group != RETURNS and needs_secret_option(variable):
        message = "It is named like a password, but does not say whether it is secret."
        hint = "Add `secret: true` and give it a reference such as {env: NAME}, or else add `secret: false`."
        fields.reporter.add(Problem(UNMARKED_SECRET, message, hint, warning=True), variable.line or 1)
    return variable


def needs_secret_option(variable: Variable) -> bool:
    """Return whether it must state `secret: true` or `secret: false`. A bool, date or path need not."""
    is_named_so = is_password_name(variable.name) or bool(variable.export_as and is_password_name(variable.export_as))
    return is_named_so and _item(variable).type in ("string", "int", "decimal", "json")


def _item(variable: Variable) -> Variable:
    """Return what constraints and formats apply to: the variable itself, or the items of a list."""
    return variable._replace(type=variable.items) if variable.type == "list" else variable


def _option_applies(option: str, variable: Variable, fields: Fields) -> bool:
    if fields.node(option) is None:
        return False
    types = _TYPES_FOR_OPTION[option]
    if _item(variable).type not in types:
        hint = f"It applies to {', '.join(types)}. For a length, use min_length and max_length."
        fields.invalid(option, f'"{option}" does not apply to the type {_item(variable).type}.', hint)
    return _item(variable).type in types


def _with_input_format(variable: Variable, fields: Fields) -> Variable:
    if _option_applies("format", variable, fields) and (pattern := fields.text("format")) is not None:
        if usable_pattern(pattern):
            variable = variable._replace(format=pattern)
        else:
            fields.invalid("format", "The format is not a strptime pattern with a year.", 'Write it like "%d/%m/%Y".')
    if _option_applies("thousands", variable, fields) and (separator := fields.text("thousands")) is not None:
        if separator in THOUSANDS:
            variable = variable._replace(thousands=separator)
        else:
            choices = ", ".join(f'"{choice}"' for choice in THOUSANDS)
            fields.invalid("thousands", "This is not a valid thousands separator.", f"Use one of {choices}.")
    return variable


def _with_constraints(variable: Variable, fields: Fields) -> Variable:
    def constant(option: str, text: str | None) -> Data:
        try:
            return typed(text, _item(variable))
        except BadValue as failure:
            fields.invalid(option, f'"{option}" does not fit the type. {failure}', failure.problem.hint)
            return None

    for bound in ("min", "max"):
        if _option_applies(bound, variable, fields):
            variable = variable._replace(**{bound: constant(bound, fields.text(bound))})  # type: ignore[arg-type]
    if not variable.secret and (texts := fields.texts("choices")):
        choices = tuple(constant("choices", text) for text in texts)
        variable = variable._replace(choices=() if None in choices else choices)
    if (pattern := fields.text("pattern")) is not None:
        try:
            compiled(pattern)
            variable = variable._replace(pattern=pattern)
        except BadValue as failure:
            fields.reporter.add(failure.problem, fields.line("pattern"))
    return variable


def _check_consistency(variable: Variable, fields: Fields) -> None:
    if fields.node("items") and variable.type != "list":
        fields.invalid("items", '"items" applies to a list only.', "Add `type: list`, or remove it.")
    for option in ("min_length", "max_length"):
        if fields.node(option) and variable.type not in (*TEXT_TYPES, "list"):
            fields.invalid(option, f'"{option}" does not apply to the type {variable.type}.', "Use min and max.")
    for low, high in (("min", "max"), ("min_length", "max_length")):
        least, most = getattr(variable, low), getattr(variable, high)
        if least is not None and most is not None and is_below(most, least):
            fields.invalid(low, f'"{low}" is above "{high}", so no value fits.', "Correct one of them.")
    if variable.locked and variable.parameter:
        fields.invalid("locked", "A parameter is given at run time, which `locked` forbids.", "Remove one of them.")
    if variable.secret and fields.node("choices"):
        fields.invalid("choices", "The choices would store the secret in the schema.", "Use `pattern` instead.")
    if variable.state:
        _check_state(variable, fields)


def _check_state(variable: Variable, fields: Fields) -> None:
    if variable.group != JOB:
        hint = "Declare it under `variables` in the job's schema. `ctx return` then accepts it."
        fields.invalid("state", "Only a job's own variable can be state.", hint)
    elif variable.secret:
        fields.invalid("state", "State is stored in the clear, so it cannot be secret.", "Remove one of them.")
    elif variable.locked:
        fields.invalid("locked", "State changes with each run, which `locked` forbids.", "Remove one of them.")
    elif variable.required and fields.node("default") is None:
        hint = "Add a `default`, or `required: false` to start without a value."
        fields.invalid("state", "State needs a value for the job's first run.", hint)


def _rule(node: Node, reporter: Reporter, environments: dict[str, str]) -> WrittenRule | None:
    if not isinstance(node, Mapping):
        reporter.report("bad-shape", "Expected a rule to be a mapping.", "Write it like `- check: a <= b`.", node.line)
        return None
    fields = Fields(node, _RULE_KEYS, reporter)
    check = fields.required_text("check", "check: pool_min <= pool_max")
    message, restriction = fields.text("message") or "", fields.environments(environments)
    return None if check is None else WrittenRule(check, message, restriction, fields.line("check"))


def _use(node: Node, reporter: Reporter) -> Use | None:
    if isinstance(node, Scalar):
        group, dot, name = node.text.partition(".")
        return Use(group, (name,) if dot else None, "", node.line)
    example = "{group: dwh_db, prefix: dwh_}"
    fields = Fields(as_mapping(node, "a use", example, reporter), _USE_KEYS, reporter)
    used, prefix, names = fields.required_text("group", example), fields.text("prefix"), fields.texts("variables")
    if prefix and not re.fullmatch(VARIABLE_NAME, prefix):
        fields.invalid("prefix", f'No name can start with "{prefix}".', "Use letters, digits and underscores.")
    return None if used is None else Use(used, None if names is None else tuple(names), prefix or "", node.line)


def _os_variables(fields: Fields) -> tuple[str, ...]:
    names = tuple(fields.texts("os_variables") or ())
    for name in names:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            fields.invalid("os_variables", f'"{name}" cannot name an OS variable.', "List whole names, such as PATH.")
    return names


def _loads(parent: Fields) -> tuple[Load, ...] | None:
    node = parent.node("load")
    if node is None:
        return None
    if isinstance(node, Scalar) and node.text.lower() in BOOLEANS:
        if BOOLEANS[node.text.lower()]:
            parent.invalid("load", "`load` names files, or is false.", "Remove it to keep the environment's load.")
        return ()
    return tuple(filter(None, (_load(item, parent.reporter) for item in parent.items("load"))))


def _load(node: Node, reporter: Reporter) -> Load | None:
    if isinstance(node, Scalar):
        node = Mapping({"file": node}, node.line, {"file": node.line})
    example = '{file: "${env:TALEND_CONTEXT_DIRECTORY}/context.txt"}'
    fields = Fields(as_mapping(node, "a load", example, reporter), _LOAD_KEYS, reporter)
    path = fields.required_text("file", example)
    options = bool(fields.flag("optional")), fields.choice("format", LOAD_FORMATS), fields.text("separator")
    if path is None:
        return None
    try:
        parse_path(path)
    except BadValue as failure:
        reporter.add(failure.problem, fields.line("file"))
        return None
    return Load(path, *options, reporter.file, fields.line("file"), read_encoding(fields))


def read_encoding(fields: Fields) -> str | None:
    try:
        return None if (name := fields.text("encoding")) is None else check_code_page(name)
    except BadValue as failure:
        fields.reporter.add(failure.problem, fields.line("encoding"))
        return None


def _read_connection(group: Fields, variables: Collection[str]) -> ConnectionEntries:
    """Return the valid entries of a group's `connection:`, and report the others.

    They say how the group's variables make up a login, and never contain a password themselves.
    """
    node = group.node("connection")
    if node is None:
        return ()
    mapping = as_mapping(node, '"connection"', 'connection: {url: "${jdbc_url}"}', group.reporter)
    fields = Fields(mapping, (*CONNECTION_KEYS, "options"), group.reporter)
    given = mapping.entries
    if mapping is node and not ("url" in given or "type" in given or ("driver" in given and "host" in given)):
        message = "A connection needs `url`, `type`, or `driver` and `host`."
        group.invalid("connection", message, 'Add `url: "${jdbc_url}"`.')
    for key in _ADDRESS_KEYS:
        if key in given and "url" in given:
            fields.invalid(key, f"A connection with `url` takes its {key} from there.", "Remove one of the two.")
    for key, other in (("type", "driver"), ("path", "driver"), ("path", "database")):
        if key in given and other in given:
            fields.invalid(key, f"A connection cannot have both `{key}` and `{other}`.", "Remove one of the two.")
    named = as_mapping(fields.node("options"), '"options"', "options: {timeout: 30}", group.reporter)
    # A key without a value may be the tail of a value that YAML split, so it counts as unknown and is not shown.
    options = Fields(named, [name for name, value in named.entries.items() if not is_empty(value)], group.reporter)
    entries: list[tuple[str, str | bool | int]] = []
    for owner, prefix, names in ((fields, "", list(CONNECTION_KEYS)), (options, OPTION, sorted(named.entries))):
        for name in names:
            if (text := owner.text(name)) is not None:
                try:
                    _check_connection_entry(prefix + name, text, variables, owner)
                    entries.append((prefix + name, _option_data(text, owner.node(name)) if prefix else text))
                except BadValue as failure:
                    owner.reporter.add(failure.problem, owner.line(name))
    return tuple(entries)


def _option_data(text: str, node: Node | None) -> str | bool | int:
    """Keep the type of an unquoted boolean or integer, since a program would take the text "false" for true."""
    if not (isinstance(node, Scalar) and node.plain):
        return text
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    return int(text) if re.fullmatch("0|-?[1-9][0-9]{0,14}", text) else text


def _check_connection_entry(key: str, text: str, variables: Collection[str], fields: Fields) -> None:
    parts, name = parse_template(text, str).parts, key.removeprefix(OPTION)
    fixed = "".join(part if isinstance(part, str) else UNKNOWN_PART for part in parts)
    is_header = name.lower() in ("authorization", "proxy-authorization")
    if name != key and UNKNOWN_PART not in fixed and (is_header or holds_password({name: fixed})):
        hint = "Declare a variable with `secret: true`, and use it here as ${name}."
        raise BadValue(SECRET_LITERAL, f"The connection's option {name} is a secret in clear text.", hint)
    if fixed.strip(UNKNOWN_PART) if key == "password" else holds_password(fixed):
        message = f"The connection's {name} contains a password in clear text."
        hint = 'Declare a variable with `secret: true`, and write `password: "${password}"`.'
        fields.reporter.add(Problem(SECRET_LITERAL, message, hint, warning=key != "password"), fields.line(name))
    for part in parts:
        if isinstance(part, Reference):
            hint = f"Declare one with `default: {{env: {part.target}}}`."
            raise BadValue("bad-template", "A connection uses only its group's variables.", hint)
        if isinstance(part, Name) and part.key not in variables:
            raise BadValue.of(unknown("variable", part.key, variables, "in this group"))
    if UNKNOWN_PART in fixed:
        return
    if key == "type" and not re.fullmatch("[A-Za-z][A-Za-z0-9_+-]*", fixed):
        raise BadValue("bad-schema", "A connection's type is a name.", "Write one like sftp or http.")
    if key == "tls" and fixed not in TLS_MODES:
        raise BadValue("bad-schema", f'There is no tls "{fixed}".', suggest(fixed, TLS_MODES))
    if key == "port" and not (re.fullmatch("[0-9]{1,5}", fixed) and 0 < int(fixed) < 65536):
        raise BadValue("bad-schema", "A port is a number from 1 to 65535.", 'For a variable, write "${port}".')
