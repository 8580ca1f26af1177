"""Read a properties or dotenv file as one environment of one group, and convert its references to templates."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias

from configsvc.formats import registry as formats
from configsvc.formats.dotenv import BARE_REFERENCE, entries
from configsvc.formats.loading import Findings, text_of
from configsvc.formats.os_variables import NAME
from configsvc.formats.properties import FROM_YAML
from configsvc.importers.source_model import Found, FoundGroup, FoundValue, FoundVariable, ReadOptions
from configsvc.model import limits
from configsvc.model.data import as_text
from configsvc.model.definitions import Name, Origin, Reading
from configsvc.model.passwords import is_usable_name, may_be_secret
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.providers.registry import Providers

_PLACEHOLDER = r"\$\{((?:[^{}]|\$?\{[^{}]*+\})*+)\}"
_DOTENV_REFERENCE = re.compile(rf"{_PLACEHOLDER}|{BARE_REFERENCE}|\$\(")
_OTHER_KINDS = (
    (r'\A\s*\{[^{]*?"variables"\s*:', "a Hop environment file", "Run `ctx import hop FILE`."),
    (r'\A\s*(?:\{|\[\s*[{"])', "JSON", FROM_YAML),
    (r"\A(?:\s*+(?:#.*|[\w.-]++[,;].*))++\s*+\Z", "a sheet", "Run `ctx import csv FILE`."),
)
_DOTENV = r"(?m)^export +\w+=", "a dotenv file", "Run `ctx import dotenv FILE`."
_APPLICATION_CIPHERTEXT = r"ENC\([\w+/=]+\)|\{cipher\}.+"


class _OsVariable(NamedTuple):
    name: str
    default: str | None = None


class _Unresolved(NamedTuple):
    """Text that may be a reference to something that the file does not define. It is kept as text."""

    text: str


_Part: TypeAlias = str | Name | _OsVariable | _Unresolved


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
    parts = _dotenv_parts(text) if format == "dotenv" else _properties_parts(texts)
    group = FoundGroup(options.group or "context")
    found = Found(suspicious=[warning for warning in warnings if warning.code != "not-expanded"])
    for name, _, origin in assignments:
        if not is_usable_name(name):
            message = "The line is skipped, because its name is not a valid variable name."
            hint = "Rename it: a name has letters, digits, underscores, dots and hyphens."
            found.to_do.append(Problem("bad-name", message, hint, origin.file, origin.line))
            continue
        own = parts.get(name, [texts[name]])
        _add_variable(group, environment, name, [part for part in own if part], origin, texts)
        found.to_do += _warnings(texts[name], own, origin)
    found.groups = {group.name: group} if group.variables else {}
    return found


def _refuse_other_kinds(text: str, source: Path, format: str) -> None:
    kinds = [*_OTHER_KINDS, *([_DOTENV] if format == "properties" else [])]
    if source.suffix.lower() in (".yaml", ".yml"):
        kinds.append(("", "YAML", FROM_YAML))
    for pattern, kind, hint in kinds:
        if re.search(r"(?m)^[^#\n]", text) and re.search(pattern, text):
            raise BadValue("wrong-format", f"This is {kind}, not a {format} file.", hint)


def _properties_parts(values: Mapping[str, str]) -> dict[str, list[_Part]]:
    """Split each value into text and references as Spring does.

    In `${name}` or `${NAME:default}`, the name refers to any entry of the file, or else to an OS variable if it is in
    upper case.
    """

    def reference(inner: str, own: str) -> _Part:
        name, colon, default = inner.partition(":")
        if name in values and name != own and is_usable_name(name):
            return Name(name)
        if os_variable := re.fullmatch(r"env:(\w+)", inner):
            return _OsVariable(os_variable[1])
        # Spring reads ${N:-1} as minus one, and Log4j as one.
        if re.fullmatch(r"[A-Z_][A-Z0-9_]*", name) and "${" not in default and not default.startswith("-"):
            return _OsVariable(name, default if colon else None)
        return _Unresolved(f"${{{inner}}}")

    return {
        name: [reference(piece, name) if n % 2 else piece for n, piece in enumerate(re.split(_PLACEHOLDER, text))]
        for name, text in values.items()
    }


def _dotenv_parts(text: str) -> dict[str, list[_Part]]:
    """Split each value into text and references: `${NAME}`, `${NAME:-default}` and `$NAME`.

    A name refers to an earlier line, or else to an OS variable.
    """
    lines = list(entries(text, Findings("", {})))
    last = {entry.name: entry.line for entry in lines}
    above: dict[str, list[_Part]] = {}
    sizes: dict[str, int] = {}
    copied = 0
    for line, own, value, quote in lines:
        parts, end, size = list[_Part](), 0, len(value)
        for match in _DOTENV_REFERENCE.finditer(value):
            parts.append(value[end : match.start()])
            end, part = match.end(), _dotenv_reference(match, quote, above)
            if isinstance(part, _OsVariable) and part.name in above:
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


def _dotenv_reference(match: re.Match[str], quote: str, above: dict[str, list[_Part]]) -> _Part:
    inner, bare = match.groups()
    if inner is None:
        if quote == "'":
            return match[0]
        # Passwords contain `$` too, so an undefined name counts only in upper case and as a folder in a path.
        starts_a_word = match.start() == 0 or match.string[match.start() - 1] in ":/= "
        is_folder = bare and bare.isupper() and starts_a_word and match.string.startswith("/", match.end())
        return _OsVariable(bare) if bare in above or is_folder else _Unresolved(match[0])
    name, has_default, default = inner.partition(":-")
    if name not in above and (dashed := re.fullmatch(rf"({NAME})(-)(.*)", inner)):
        name, has_default, default = dashed.groups()
    if not name:
        return default
    if name in above or (re.fullmatch(r"[\w.]+", name) and not _DOTENV_REFERENCE.search(default)):
        return _OsVariable(name, default if has_default else None)
    return _Unresolved(match[0])


def _add_variable(
    group: FoundGroup, environment: str, name: str, parts: list[_Part], origin: Origin, taken: Collection[str]
) -> None:
    """Add a variable to the group.

    Templates have no defaults, so an OS variable with a default inside other text gets an unexported variable.
    """

    def put(name: str, text: str, is_template: bool = False, os_variable: str | None = None) -> FoundVariable:
        value = FoundValue(Reading(text), is_template, file=origin.file, line=origin.line, os_variable=os_variable)
        is_secret = os_variable is not None and may_be_secret(os_variable, text)
        group.variables[name] = FoundVariable(name, secret=is_secret, values={environment: value})
        return group.variables[name]

    def as_template(part: _Part) -> str:
        if isinstance(part, Name):
            return f"${{{part.key}}}"
        if not isinstance(part, _OsVariable):
            return _text(part).replace("$", "$$")
        if part.default is None:
            return f"${{env:{part.name}}}"
        holder = f"{name}_{part.name}"
        if holder in taken or holder in group.variables:
            holder = f"{holder}_{len(group.variables)}"
        while holder in taken or holder in group.variables:
            holder += "_"
        variable = put(holder, part.default, os_variable=part.name)
        variable.export, variable.type = False, "string"
        return f"${{{holder}}}"

    texts = [_text(part) for part in parts if isinstance(part, str | _Unresolved)]
    if len(texts) == len(parts):
        put(name, "".join(texts))
    elif len(parts) == 1 and isinstance(only := parts[0], _OsVariable) and only.default is not None:
        put(name, only.default, os_variable=only.name)
    else:
        put(name, "".join(map(as_template, parts)), is_template=True)


def _text(part: str | _Unresolved) -> str:
    return part if isinstance(part, str) else part.text


def _warnings(text: str, parts: list[_Part], origin: Origin) -> list[Problem]:
    """Warn about a value that is encrypted or has an unresolved reference."""
    if re.fullmatch(_APPLICATION_CIPHERTEXT, text):
        message = "The value is encrypted for Jasypt or Spring Cloud Config, and ctx does not decrypt it."
        hint = "Give it the real value, unless the job decrypts it itself."
        return [Problem("encrypted-value", message, hint, origin.file, origin.line)]
    if any(isinstance(part, _Unresolved) for part in parts):
        message = "The value may refer to something outside the file. It is kept as text."
        hint = "If the job does not expand it itself, give the real value or a {template: ...} with `ctx set`."
        return [Problem("not-expanded", message, hint, origin.file, origin.line)]
    return []
