"""Read a flat list of names and texts, a properties or dotenv file, as one environment of one group."""

import re
from collections.abc import Collection
from pathlib import Path

from configsvc import formats
from configsvc.formats.loading import text_of
from configsvc.formats.properties import FROM_YAML
from configsvc.importers.dotenv_references import in_dotenv
from configsvc.importers.found import Found, FoundGroup, FoundValue, FoundVariable, ReadOptions
from configsvc.importers.placeholders import OsVariable, Part, Unresolved, in_properties
from configsvc.model.data import as_text
from configsvc.model.definitions import Name, Origin, Reading
from configsvc.model.passwords import is_usable_name, may_be_secret
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.providers import Providers

_OTHER_KINDS = (
    (r'\A\s*\{[^{]*?"variables"\s*:', "a Hop environment file", "Run `ctx import hop FILE`."),
    (r'\A\s*(?:\{|\[\s*[{"])', "JSON", FROM_YAML),
    (r"\A(?:\s*+(?:#.*|[\w.-]++[,;].*))++\s*+\Z", "a sheet", "Run `ctx import csv FILE`."),
)
_DOTENV = r"(?m)^export +\w+=", "a dotenv file", "Run `ctx import dotenv FILE`."
_APPLICATION_CIPHERTEXT = r"ENC\([\w+/=]+\)|\{cipher\}.+"


def read_properties(source: Path, options: ReadOptions) -> Found:
    return _read(source, "properties", options.environment or source.stem, options)


def read_dotenv(source: Path, options: ReadOptions) -> Found:
    named = re.fullmatch(r"\.?env\.(.+?)(?:\.local)?|\.?(.+)\.env", source.name, re.IGNORECASE)
    environment = options.environment or (named and (named[1] or named[2]))
    if not environment:
        hint = "Add --env NAME. Names such as .env.production and production.env need none."
        raise Refusal(Problem("no-environment", "The file's name gives no environment.", hint, str(source)))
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
    parts = in_dotenv(text) if format == "dotenv" else in_properties(texts)
    group = FoundGroup(options.group or "context")
    found = Found(suspicious=[warning for warning in warnings if warning.code != "not-expanded"])
    for name, _, origin in assignments:
        if not is_usable_name(name):
            message = "The line is left out, since its name cannot be a variable's."
            hint = "Rename it: a name has letters, digits, underscores, dots and hyphens."
            found.to_do.append(Problem("bad-name", message, hint, origin.file, origin.line))
            continue
        own = parts.get(name, [texts[name]])
        _add(group, environment, name, [part for part in own if part], origin, texts)
        found.to_do += _doubts(texts[name], own, origin)
    found.groups = {group.name: group} if group.variables else {}
    return found


def _refuse_other_kinds(text: str, source: Path, format: str) -> None:
    kinds = [*_OTHER_KINDS, *([_DOTENV] if format == "properties" else [])]
    if source.suffix.lower() in (".yaml", ".yml"):
        kinds.append(("", "YAML", FROM_YAML))
    for pattern, kind, hint in kinds:
        if re.search(r"(?m)^[^#\n]", text) and re.search(pattern, text):
            raise BadValue("wrong-format", f"This is {kind}, not a {format} file.", hint)


def _add(
    group: FoundGroup, environment: str, name: str, parts: list[Part], origin: Origin, taken: Collection[str]
) -> None:
    """A template has no defaults, so an OS variable that has one inside other text gets an unexported variable."""

    def put(name: str, text: str, is_template: bool = False, os_variable: str | None = None) -> FoundVariable:
        value = FoundValue(Reading(text), is_template, file=origin.file, line=origin.line, os_variable=os_variable)
        is_secret = os_variable is not None and may_be_secret(os_variable, text)
        group.variables[name] = FoundVariable(name, secret=is_secret, values={environment: value})
        return group.variables[name]

    def spelled(part: Part) -> str:
        if isinstance(part, Name):
            return f"${{{part.key}}}"
        if not isinstance(part, OsVariable):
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

    texts = [_text(part) for part in parts if isinstance(part, str | Unresolved)]
    if len(texts) == len(parts):
        put(name, "".join(texts))
    elif len(parts) == 1 and isinstance(only := parts[0], OsVariable) and only.default is not None:
        put(name, only.default, os_variable=only.name)
    else:
        put(name, "".join(map(spelled, parts)), is_template=True)


def _text(part: str | Unresolved) -> str:
    return part if isinstance(part, str) else part.text


def _doubts(text: str, parts: list[Part], origin: Origin) -> list[Problem]:
    if re.fullmatch(_APPLICATION_CIPHERTEXT, text):
        message = "The value is encrypted for Jasypt or Spring Cloud Config, and ctx does not decrypt it."
        hint = "Give it the real value, unless the job decrypts it itself."
        return [Problem("encrypted-value", message, hint, origin.file, origin.line)]
    if any(isinstance(part, Unresolved) for part in parts):
        message = "The value holds what may be a reference to something outside the file. It is kept as text."
        hint = "If the job does not expand it itself, give the real value or a {template: ...} with `ctx set`."
        return [Problem("not-expanded", message, hint, origin.file, origin.line)]
    return []
