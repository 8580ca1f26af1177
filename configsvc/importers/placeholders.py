"""The parts of a value that refers to others, and the `${name}` and `${NAME:default}` of a properties file."""

import re
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from configsvc.model.definitions import Name
from configsvc.model.passwords import is_usable_name

PLACEHOLDER = r"\$\{((?:[^{}]|\$?\{[^{}]*+\})*+)\}"


class OsVariable(NamedTuple):
    name: str
    default: str | None = None


class Unresolved(NamedTuple):
    """It may be a reference, but nothing in the file says to what. It stays as text."""

    text: str


Part: TypeAlias = str | Name | OsVariable | Unresolved


def in_properties(values: Mapping[str, str]) -> dict[str, list[Part]]:
    """Read as Spring does: a name means any entry of the file, and otherwise an OS variable if it is in capitals."""

    def meaning(inner: str, own: str) -> Part:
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
        name: [meaning(piece, name) if n % 2 else piece for n, piece in enumerate(re.split(PLACEHOLDER, text))]
        for name, text in values.items()
    }
