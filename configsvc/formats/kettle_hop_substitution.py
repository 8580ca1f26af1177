"""Escape values for the variable substitution that Kettle and Hop run whenever a field uses a variable.

An escape lasts for one substitution. A raw value is meant for the engine to expand, and is passed unchanged.
"""

import re
from collections.abc import Iterable

from configsvc.formats.writing import cannot_carry, problem_for
from configsvc.model.data import as_text
from configsvc.model.problems import BadValue, Problem
from configsvc.model.values import Value

ENGINES = ("kettle", "hop")

_SYNTAX = re.compile(r"\$(?=[{\[])|%(?=%)|(?<=%)%")
_CIPHER_PREFIXES = {"kettle": ("Encrypted ",), "hop": ("Encrypted ", "AES ", "AES2 ")}
_CIPHERTEXT = re.compile(r"Encrypted [0-9a-fA-F]*|AES2? [A-Za-z0-9+/]{22,}={0,2}")
_RAW_HINT = "If it is meant for the engine, declare the variable `raw: true`, or add --raw."


def escaped(text: str) -> str:
    """Escape text so that the engine's substitution restores it."""
    return _SYNTAX.sub(lambda match: f"$[{ord(match[0]):x}]", text)


def would_expand(text: str) -> bool:
    """Return whether a substitution could change this text, as it would once the escapes are used up."""
    return any(closing in text.partition(opening)[2] for opening, closing in (("${", "}"), ("$[", "]"), ("%%", "%%")))


def needs_escapes(value: Value, raw: bool = False) -> bool:
    return not (raw or value.variable.raw) and would_expand(as_text(value.reveal()))


def is_ciphertext(text: str) -> bool:
    return _CIPHERTEXT.fullmatch(text) is not None


def engine_text(engine: str, value: Value, raw: bool = False) -> str | None:
    """Return the text to give to one of the ENGINES, or None for null. Raises BadValue if it would be misread."""
    if value.reveal() is None:
        return None
    text = as_text(value.reveal())
    if "\0" in text:
        raise cannot_carry(engine, "a NUL character")
    if value.secret and text.startswith(_CIPHER_PREFIXES[engine]) and not is_ciphertext(text):
        message = "The secret starts like an encrypted password, so a password field would try to decode it."
        raise BadValue("unwritable-value", message, "Change it, or store it as the engine's own tool encrypts it.")
    if raw or value.variable.raw:
        return text
    if engine == "hop" and "}" in text.partition("#{")[2]:
        raise BadValue("unwritable-value", "Hop reads #{...} as a resolver, and has no escape for it.", _RAW_HINT)
    return escaped(text)


def engine_name(name: str) -> str:
    if not name or "}" in name or "%%" in name or "\0" in name:
        message = f'No field could use a variable named "{name}".'
        raise BadValue("unwritable-name", message, "Leave } and %% out of the name and its prefix.")
    return name


def escape_warnings(values: Iterable[Value]) -> list[Problem]:
    message = (
        "Its ${, $[ or %% is escaped. That lasts for one substitution, and code that reads it raw sees the escape."
    )
    problem = Problem("escaped", message, _RAW_HINT, warning=True)
    return [problem_for(v, problem) for v in values if not v.variable.raw and _SYNTAX.search(as_text(v.reveal()))]
