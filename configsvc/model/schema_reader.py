"""Read the documents that declare things: a group, a job, an environment."""

import re

from configsvc.model import nodes
from configsvc.model.connection import read_connection
from configsvc.model.documents import Documents
from configsvc.model.fields import Fields, Reporter, as_mapping
from configsvc.model.nodes import Mapping, Node, Scalar
from configsvc.model.problems import BadValue, Problem, Refusal, Suggester
from configsvc.model.schemas import LOAD_FORMATS, Environment, Load, Schema, Use, WrittenRule
from configsvc.model.templates import parse_path
from configsvc.model.text import code_page_named
from configsvc.model.types import BOOLEANS
from configsvc.model.variable_reader import OPTIONS, read_variable
from configsvc.model.variables import JOB, RETURNS, VARIABLE_NAME, Variable

_SCHEMA_KEYS = ("description", "environments", "variables", "rules")
GROUP_KEYS = (*_SCHEMA_KEYS, "connection")
JOB_KEYS = (*_SCHEMA_KEYS, "uses", "returns", "load", "os_variables")
ENVIRONMENT_KEYS = ("description", "extends", "load")
RULE_KEYS = ("check", "message", "environments")
USE_KEYS = ("group", "prefix", "variables")
LOAD_KEYS = ("file", "optional", "format", "separator", "encoding")


def read_root(documents: Documents, file: str, example: str, problems: list[Problem]) -> Mapping | None:
    """A document's top mapping, or None if it has none that can be read."""
    try:
        root, found = nodes.parse(documents.read(file), file)
    except Refusal as refusal:
        problems += refusal.problems
        return None
    problems += found
    mapping = as_mapping(root, "the document", example, Reporter(problems, file))
    return mapping if mapping is root or (isinstance(root, Scalar) and root.null) else None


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
        connection=read_connection(fields, variables),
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
        problems=tuple(problems),
    )


def _variables(
    parent: Fields, section: str, group: str, restriction: tuple[str, ...] | None, environments: dict[str, str]
) -> tuple[dict[str, Variable], dict[str, tuple[Node, int]]]:
    variables, defaults = {}, {}
    declared = as_mapping(parent.node(section), f'"{section}"', "host: {type: string}", parent.reporter)
    for name, node in declared.entries.items():
        line = declared.lines[name]
        if not re.fullmatch(VARIABLE_NAME, name):
            hint = "Use letters, digits, underscores, dots and hyphens, and start with neither of the last two."
            parent.reporter.report("bad-name", f'"{name}" is no valid name for a variable.', hint, line)
            continue
        variable = Variable(f"{group}.{name}", parent.reporter.file, line, environments=restriction)
        reporter = parent.reporter._replace(variable=variable.key)
        fields = Fields(as_mapping(node, "a variable", f"{name}: {{type: string}}", reporter), OPTIONS, reporter)
        variables[name] = read_variable(variable, fields, environments)
        if (default := fields.node("default")) is not None:
            defaults[name] = default, fields.line("default")
    return variables, defaults


def _rule(node: Node, reporter: Reporter, environments: dict[str, str]) -> WrittenRule | None:
    if not isinstance(node, Mapping):
        reporter.report("bad-shape", "Expected a rule to be a mapping.", "Write it like `- check: a <= b`.", node.line)
        return None
    fields = Fields(node, RULE_KEYS, reporter)
    check = fields.required_text("check", "check: pool_min <= pool_max")
    message, restriction = fields.text("message") or "", fields.environments(environments)
    return None if check is None else WrittenRule(check, message, restriction, fields.line("check"))


def _use(node: Node, reporter: Reporter) -> Use | None:
    if isinstance(node, Scalar):
        group, dot, name = node.text.partition(".")
        return Use(group, (name,) if dot else None, "", node.line)
    example = "{group: dwh_db, prefix: dwh_}"
    fields = Fields(as_mapping(node, "a use", example, reporter), USE_KEYS, reporter)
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
    fields = Fields(as_mapping(node, "a load", example, reporter), LOAD_KEYS, reporter)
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
        return None if (name := fields.text("encoding")) is None else code_page_named(name)
    except BadValue as failure:
        fields.reporter.add(failure.problem, fields.line("encoding"))
        return None
