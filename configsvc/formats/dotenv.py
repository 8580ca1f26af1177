"""Write and read `.env` files in python-dotenv's dialect. Reading does not expand any variable."""

import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from configsvc.formats.loading import Findings
from configsvc.formats.os_variables import NAME, PLAIN, os_name, os_text
from configsvc.formats.writing import Writer
from configsvc.model.data import Data
from configsvc.model.problems import Problem

BARE_REFERENCE = rf"(?<![\\$])\$({NAME})"
"""Shells and Compose expand `$NAME`, and python-dotenv does not."""

# python-dotenv expands ${X} inside any quotes and has no escape for it, but a nameless variable gives its default.
_DOLLAR = "${:-$}"
_NOTHING = "${:-}"
_NAMELESS = re.compile(r"\$\{:-(\$?)\}")
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})


def writer() -> Writer:
    return Writer(_entry, os_name)


def _entry(name: str, data: Data) -> str:
    return f"{name}={_quoted(os_text(data))}\n"


def _quoted(text: str) -> str:
    if re.fullmatch(PLAIN, text):
        return text
    if not re.search(r"['\\\n\r]|\$\{", text):
        return f"'{text}'"
    from configsvc.formats.backslashes import with_clear_escapes

    escaped = with_clear_escapes(re.sub(r"\$(?=[{A-Za-z_])", _DOLLAR, text.translate(_ESCAPES)), _NOTHING)
    # Older versions take a backslash before the closing quote for its escape, even a doubled one.
    return f'"{escaped}{_NOTHING}"' if text.endswith("\\") else f'"{escaped}"'


class Entry(NamedTuple):
    line: int
    name: str
    value: str
    quote: str
    """The quote character around the value, or an empty string."""


def read(text: str, findings: Findings) -> None:
    names: set[str] = set()
    for line, name, value, quote in entries(text, findings):
        is_expanded = "${" in _NAMELESS.sub(" ", value) or not names.isdisjoint(re.findall(BARE_REFERENCE, value))
        if is_expanded and quote != "'":
            message = "The value refers to another variable, and a loaded file is not expanded."
            hint = "Write the value out, or put it in single quotes to keep it as text."
            findings.warn("not-expanded", message, hint, line, lost=name)
        findings.assign(name, _NAMELESS.sub(r"\1", value), line)
        names.add(name)


def entries(text: str, findings: Findings) -> Iterator[Entry]:
    """Yield each name and value, before any expansion."""
    from dotenv.parser import parse_stream  # Writing does not need this import.

    for binding in parse_stream(io.StringIO(text)):
        source = binding.original.string
        # A statement's source starts with the blank lines above it.
        line = binding.original.line + source.count("\n", 0, len(source) - len(source.lstrip()))
        if binding.error:
            hint = "Close its quotes, put nothing but a comment after them, and keep spaces out of the name."
            findings.report(Problem("bad-line", "Expected NAME=value.", hint), line)
        elif binding.key is None:
            continue
        elif binding.value is None:
            findings.skip(line, "it has no =", binding.key)
        else:
            quoted = re.match(r"""[ \t]*+(["'])((?:\\.|(?!\1).)*+)""", source.partition("=")[2], re.DOTALL)
            if quoted and _loses_backslash(quoted[2], quoted[1]):
                message = "Inside quotes, a backslash in this value starts an escape and is lost."
                hint = "Double each backslash that is literal, or remove the quotes."
                findings.warn("backslash-lost", message, hint, line, lost=binding.key)
            yield Entry(line, binding.key, binding.value, quoted[1] if quoted else "")


def _loses_backslash(source: str, quote: str) -> bool:
    """Return whether an escape looks accidental. One stray backslash suggests that no escape was intended."""
    from configsvc.formats.backslashes import has_accidental_escape, is_path, mask_doubled_backslashes

    if is_path(source) and re.search(rf"\\{quote}[ \t]*\n", mask_doubled_backslashes(source)):
        return True
    if quote == "'":
        return (
            "\0" in mask_doubled_backslashes(source)
            and re.search(r"\\[^']", mask_doubled_backslashes(source)) is not None
        )
    escaped = set(re.findall(r"\\(.)", source, re.DOTALL)) - {'"', "'"}
    is_mixed = bool(escaped & set("\\tnr") and escaped - set("\\tnr$"))
    return is_mixed or not escaped.isdisjoint("abfv") or has_accidental_escape(source)
