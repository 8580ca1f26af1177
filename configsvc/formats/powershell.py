"""Write and read a script to dot-source in PowerShell, with one line for each variable.

The script is ASCII, because Windows PowerShell 5.1 reads scripts in the ANSI code page, and every version ends a string
at a curly quote.
"""

import json
import re

from configsvc.formats.loading import Findings, statements
from configsvc.formats.os_variables import NAME, WINDOWS_SYSTEM_NAMES, os_name, os_text, refuse_unsafe_name
from configsvc.formats.writing import Writer, cannot_carry
from configsvc.model.data import Data
from configsvc.model.text import unicode_escapes

_MAX_UTF16_UNITS = 32_766
_STATEMENT = (
    rf"\$(?i:env):({NAME}) *= *(?:(\$null)|'((?:[^'\u2018-\u201b]|'')*+)'|"
    r"""\"([^"$`\u201c-\u201e]*+)"|\[regex\]::Unescape\('((?:[^'\\\u2018-\u201b]|''|\\\\|\\u[0-9a-f]{4})*+)'\))"""
    r"(?:; if \(-not \(Test-Path env:\w+\)\) \{ throw '[^']*' \})?[ \t]*+(?:#.*)?$"
)
_HINT = "Write $env:NAME = 'value' or $env:NAME = $null. ctx does not run the script, so it expands nothing."


def writer() -> Writer:
    return Writer(_entry, _name, ignores_case=True, omits_null=False)


def _name(given: str) -> str:
    name = os_name(given)
    refuse_unsafe_name(name.upper(), WINDOWS_SYSTEM_NAMES)
    return name


def _entry(name: str, data: Data) -> str:
    if data is None:
        return f"$env:{name} = $null\n"
    text = os_text(data)
    if len(text.encode("utf-16-le")) // 2 > _MAX_UTF16_UNITS:
        raise cannot_carry("powershell", f"a value of over {_MAX_UTF16_UNITS:,} characters")
    if text:
        return f"$env:{name} = {_string(text)}\n"
    # Before 7.5, assigning '' removes the variable, and only the script can know which version runs it.
    refusal = f"{name} is empty, which PowerShell before 7.5 cannot carry. Use the dotenv or json format."
    return f"$env:{name} = ''; if (-not (Test-Path env:{name})) {{ throw '{refusal}' }}\n"


def _string(text: str) -> str:
    quoted = "'" + text.replace("'", "''") + "'"
    if text.isascii() and text.isprintable():
        return quoted
    escaped = re.sub(r"[^ -~]+", lambda run: unicode_escapes(run[0]), quoted.replace("\\", "\\\\"))
    return f"[regex]::Unescape({escaped})"


def read(text: str, findings: Findings) -> None:
    for match, line in statements(text, _STATEMENT, findings, _HINT):
        name, null, single_quoted, double_quoted, escaped = match.groups("")
        unescaped = re.sub(
            r"\\\\|(?:\\u\w{4})++", lambda escapes: json.loads(f'"{escapes[0]}"'), escaped.replace("''", "'")
        )
        findings.assign(name, None if null else single_quoted.replace("''", "'") + double_quoted + unescaped, line)
