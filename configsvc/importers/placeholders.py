"""Convert a value that refers to other values or to OS variables, as in `${name}`, to a variable with a template."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple, TypeAlias

from configsvc.importers.source_model import FoundGroup, FoundValue, FoundVariable
from configsvc.model.definitions import Name, Origin, Reading
from configsvc.model.passwords import is_usable_name, may_be_secret
from configsvc.model.problems import Problem

PLACEHOLDER = r"\$\{((?:[^{}]|\$?\{[^{}]*+\})*+)\}"
_APPLICATION_CIPHERTEXT = r"ENC\([\w+/=]+\)|\{cipher\}.+"


class OsVariable(NamedTuple):
    name: str
    default: str | None = None


class Unresolved(NamedTuple):
    """Text that may be a reference to something that the file does not define. It is kept as text."""

    text: str


Part: TypeAlias = str | Name | OsVariable | Unresolved


def spring_parts(values: Mapping[str, str]) -> dict[str, list[Part]]:
    """Split each value into text and references as Spring does.

    In `${name}` or `${NAME:default}`, the name refers to any entry of the file, or else to an OS variable if it is in
    upper case.
    """

    def reference(inner: str, own: str) -> Part:
        name, colon, default = inner.partition(":")
        if name in values and name != own and is_usable_name(name):
            return Name(name)
        if os_variable := re.fullmatch(r"env:(\w+)", inner):
            return OsVariable(os_variable[1])
        # Spring reads ${N:-1} as minus one, and Log4j as one.
        if re.fullmatch(r"[A-Z_][A-Z0-9_]*", name) and "${" not in default and not default.startswith("-"):
            return OsVariable(name, default if colon else None)
        return Unresolved(f"${{{inner}}}")

    return {
        name: [reference(piece, name) if n % 2 else piece for n, piece in enumerate(re.split(PLACEHOLDER, text))]
        for name, text in values.items()
    }


def add_variable(
    group: FoundGroup, environment: str, name: str, parts: list[Part], origin: Origin, taken: Collection[str]
) -> None:
    """Add a variable to the group.

    Templates have no defaults, so an OS variable with a default inside other text gets an unexported variable.
    """

    def put(name: str, text: str, is_template: bool = False, os_variable: str | None = None) -> FoundVariable:
        value = FoundValue(Reading(text), is_template, file=origin.file, line=origin.line, os_variable=os_variable)
        is_secret = os_variable is not None and may_be_secret(os_variable, text)
        group.variables[name] = FoundVariable(name, secret=is_secret, values={environment: value})
        return group.variables[name]

    def as_template(part: Part) -> str:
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
        put(name, "".join(map(as_template, parts)), is_template=True)


def _text(part: str | Unresolved) -> str:
    return part if isinstance(part, str) else part.text


def value_warnings(name: str, text: str, parts: list[Part], origin: Origin) -> list[Problem]:
    """Warn about a value that is encrypted or has an unresolved reference."""
    variable = name if is_usable_name(name) else None
    if re.fullmatch(_APPLICATION_CIPHERTEXT, text):
        message = "The value is encrypted for Jasypt or Spring Cloud Config, and ctx does not decrypt it."
        hint = "Give it the real value, unless the job decrypts it itself."
        return [Problem("encrypted-value", message, hint, origin.file, origin.line, variable=variable)]
    if any(isinstance(part, Unresolved) for part in parts):
        message = "The value may refer to something outside the file. It is kept as text."
        hint = "If the job does not expand it itself, give the real value or a {template: ...} with `ctx set`."
        return [Problem("not-expanded", message, hint, origin.file, origin.line, variable=variable)]
    return []
