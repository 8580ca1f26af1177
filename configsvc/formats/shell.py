"""Write and read a script for sh and bash that exports or unsets each variable. No value is expanded or run."""

import re
import shlex

from configsvc.formats.loading import Findings, statements
from configsvc.formats.os_variables import (
    NAME,
    SHELL_SETTINGS,
    is_reserved_by_the_shell,
    os_name,
    refuse_unsafe_name,
    size_checked_text,
)
from configsvc.formats.writing import Writer
from configsvc.model.data import Data
from configsvc.model.problems import BadValue
from configsvc.model.text import INVISIBLE

_WORD = r"""(?:'[^']*+'|"(?:[^"\\$`]|\\[\s\S])*+"|\\\W|[^\s'"\\$`~;&|<>(){])*+"""
_STATEMENT = rf"(?:(?:export +)?({NAME})=({_WORD})|unset +(?:-v +)?({NAME}));?(?:[ \t]++(?:#.*)?)?$"
_HINT = "Write export NAME='value' or unset NAME. ctx does not run the script, so it expands nothing."


def writer() -> Writer:
    return Writer(_entry, _name, _document, omits_null=False)


def _name(given: str) -> str:
    name = os_name(given)
    if is_reserved_by_the_shell(name):
        hint = "Add a --prefix, or use the dotenv or json format."
        raise BadValue("unwritable-name", f'The name "{name}" is reserved by the shell.', hint)
    refuse_unsafe_name(name, SHELL_SETTINGS)
    return name


def _entry(name: str, data: Data) -> str:
    if data is None:
        return f"unset -v {name};\n"
    quoted = with_line_ends_kept(shlex.quote(size_checked_text("shell", name, data)), "'")
    return f"export {name}={quoted}\n"


def _document(entries: list[str]) -> str:
    """Put the `unset` lines first. They end in `;`, so they also work if an unquoted `eval $(...)` joins the lines."""
    return "".join(sorted(entries, key=lambda entry: entry.startswith("export")))


def with_line_ends_kept(text: str, quote: str) -> str:
    """Close and reopen the quotes inside a CRLF and before an invisible first character, which loading would drop."""
    return re.sub(f"(?<=\r)(?=\n)|(?<=\n)(?=[{INVISIBLE}])", quote * 2, text)


def read(text: str, findings: Findings) -> None:
    for match, line in statements(text, _STATEMENT, findings, _HINT):
        findings.assign(match[1] or match[3], None if match[3] else unquoted(match[2]), line)


def unquoted(word: str) -> str:
    """Remove the quotes and escapes from a shell word that has no expansions."""

    def text(piece: re.Match[str]) -> str:
        single_quoted, double_quoted, escaped = piece.groups("")
        return single_quoted + re.sub(r'\\([\\"$`])|\\\n', r"\1", double_quoted) + escaped.strip("\n")

    return re.sub(r"""'([^']*+)'|"((?:[^"\\]|\\.)*+)"|\\(.)""", text, word, flags=re.DOTALL)
