"""Read a properties or dotenv file as one environment of one group, and convert its references to templates."""

import re
from pathlib import Path

from configsvc.formats import registry as formats
from configsvc.formats.dotenv import BARE_REFERENCE, entries
from configsvc.formats.loading import Findings, text_of
from configsvc.formats.os_variables import NAME
from configsvc.importers.placeholders import (
    PLACEHOLDER,
    OsVariable,
    Part,
    Unresolved,
    add_variable,
    spring_parts,
    value_warnings,
)
from configsvc.importers.source_model import Found, FoundGroup, ReadOptions
from configsvc.model import limits
from configsvc.model.data import as_text
from configsvc.model.definitions import Name
from configsvc.model.passwords import is_usable_name
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.providers.registry import Providers

_DOTENV_REFERENCE = re.compile(rf"{PLACEHOLDER}|{BARE_REFERENCE}|\$\(")
_OTHER_KINDS = (
    (r'\A\s*\{[^{]*?"variables"\s*:', "a Hop environment file", "Run `ctx import hop FILE`."),
    (r'\A\s*(?:\{|\[\s*[{"])', "JSON", "Run `ctx import json FILE`."),
    (r"(?m)^\S+/type ?= ?javax\.sql\.DataSource", "a list of JNDI data sources", "Run `ctx import jndi FILE`."),
    (
        r"\A(?:\s*+(?:#.*|[\w.-]++[,;].*))++\s*+\Z",
        "a sheet",
        "Run `ctx import csv FILE`, or `ctx import talend FILE` for an implicit-load file.",
    ),
)
_DOTENV = r"(?m)^export +\w+=", "a dotenv file", "Run `ctx import dotenv FILE`."


def read_properties(source: Path, options: ReadOptions) -> Found:
    return _read(source, "properties", options.environment or source.stem, options)


def read_dotenv(source: Path, options: ReadOptions) -> Found:
    named = re.fullmatch(r"\.?env\.(.+?)(?:\.local)?|\.?(.+)\.env", source.name, re.IGNORECASE)
    environment = options.environment or (named and (named[1] or named[2]))
    if not environment:
        hint = "Add --env NAME. Names such as .env.production and production.env need none."
        raise Refusal(Problem("no-environment", "The file's name does not name an environment.", hint, str(source)))
    return _read(source, "dotenv", environment, options)


def _read(source: Path, format: str, environment: str, options: ReadOptions) -> Found:
    file = Providers({}, Path.cwd()).read_file(str(source), expand=False)
    if isinstance(file, Problem):
        raise Refusal(file)
    try:
        text = text_of(file[1])
        _refuse_other_kinds(text, source, format)
    except BadValue as failure:
        raise Refusal(failure.problem._replace(file=str(source))) from None
    assignments, warnings = formats.read(file[1], str(source), format, environment=environment)
    texts = {name: as_text(reading.reveal()) for name, reading, _ in assignments}
    parts = _dotenv_parts(text) if format == "dotenv" else spring_parts(texts)
    group = FoundGroup(options.group or "context")
    found = Found(suspicious=[warning for warning in warnings if warning.code != "not-expanded"])
    for name, _, origin in assignments:
        if not is_usable_name(name):
            message = "The line is skipped, because its name is not a valid variable name."
            hint = "Rename it: a name has letters, digits, underscores, dots and hyphens."
            found.to_do.append(Problem("bad-name", message, hint, origin.file, origin.line))
            continue
        own = parts.get(name, [texts[name]])
        add_variable(group, environment, name, [part for part in own if part], origin, texts)
        found.to_do += value_warnings(name, texts[name], own, origin)
    found.groups = {group.name: group} if group.variables else {}
    return found


def _refuse_other_kinds(text: str, source: Path, format: str) -> None:
    kinds = [*_OTHER_KINDS, *([_DOTENV] if format == "properties" else [])]
    if source.suffix.lower() in (".yaml", ".yml"):
        kinds.append(("", "YAML", "Run `ctx import yaml FILE`."))
    if source.suffix.lower() == ".toml":
        kinds.append(("", "TOML", "Run `ctx import toml FILE`."))
    for pattern, kind, hint in kinds:
        if re.search(r"(?m)^[^#\n]", text) and re.search(pattern, text):
            raise BadValue("wrong-format", f"This is {kind}, not a {format} file.", hint)


def _dotenv_parts(text: str) -> dict[str, list[Part]]:
    """Split each value into text and references: `${NAME}`, `${NAME:-default}` and `$NAME`.

    A name refers to an earlier line, or else to an OS variable.
    """
    lines = list(entries(text, Findings("", {})))
    last = {entry.name: entry.line for entry in lines}
    above: dict[str, list[Part]] = {}
    sizes: dict[str, int] = {}
    copied = 0
    for line, own, value, quote in lines:
        parts, end, size = list[Part](), 0, len(value)
        for match in _DOTENV_REFERENCE.finditer(value):
            parts.append(value[end : match.start()])
            end, part = match.end(), _dotenv_reference(match, quote, above)
            if isinstance(part, OsVariable) and part.name in above:
                if last[part.name] < line and is_usable_name(part.name):
                    parts.append(Name(part.name))
                    continue
                # A later line redefines that name, so its current value is copied in.
                size, copied = size + sizes[part.name], copied + sizes[part.name]
                if copied > limits.DOCUMENT_BYTES:
                    raise Refusal(limits.too_large("The expanded file", limits.DOCUMENT_BYTES).problem)
                parts += above[part.name]
            else:
                parts.append(part)
        above[own], sizes[own] = [part for part in (*parts, value[end:]) if part], size
    return above


def _dotenv_reference(match: re.Match[str], quote: str, above: dict[str, list[Part]]) -> Part:
    inner, bare = match.groups()
    if inner is None:
        if quote == "'":
            return match[0]
        # Passwords contain `$` too, so an undefined name counts only in upper case and as a folder in a path.
        starts_a_word = match.start() == 0 or match.string[match.start() - 1] in ":/= "
        is_folder = bare and bare.isupper() and starts_a_word and match.string.startswith("/", match.end())
        return OsVariable(bare) if bare in above or is_folder else Unresolved(match[0])
    name, has_default, default = inner.partition(":-")
    if name not in above and (dashed := re.fullmatch(rf"({NAME})(-)(.*)", inner)):
        name, has_default, default = dashed.groups()
    if not name:
        return default
    if name in above or (re.fullmatch(r"[\w.]+", name) and not _DOTENV_REFERENCE.search(default)):
        return OsVariable(name, default if has_default else None)
    return Unresolved(match[0])
