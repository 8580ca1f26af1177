"""`.env` files in the dialect of python-dotenv. Reading expands no variable, of the OS or of the file."""

import io
import re

from configsvc.formats.loading import Findings
from configsvc.formats.os_variables import os_name, os_text
from configsvc.formats.writing import Writer
from configsvc.model.data import Data
from configsvc.model.problems import Problem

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
    if re.fullmatch(r"[A-Za-z0-9_./:@+,-]*", text):
        return text
    if not re.search(r"['\\\n\r]|\$\{", text):
        return f"'{text}'"
    escaped = text.translate(_ESCAPES).replace("${", _DOLLAR + "{")
    # Older versions take a backslash before the closing quote for its escape, even a doubled one.
    return f'"{escaped}{_NOTHING}"' if text.endswith("\\") else f'"{escaped}"'


def read(text: str, findings: Findings) -> None:
    from dotenv.parser import parse_stream  # Writing does without it.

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
            if "${" in _NAMELESS.sub("", binding.value):
                hint = "Write the value out if another variable is meant."
                findings.warn("not-expanded", "The value holds ${...}, which is kept as text.", hint, line)
            findings.assign(binding.key, _NAMELESS.sub(r"\1", binding.value), line)
