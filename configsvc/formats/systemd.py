"""Write and read files for systemd's `EnvironmentFile=`, which has a shell's quoting but no expansion."""

import re

from configsvc.formats.loading import Findings, statements
from configsvc.formats.os_variables import NAME, PLAIN, os_name, size_checked_text
from configsvc.formats.shell import unquoted, with_line_ends_kept
from configsvc.formats.writing import Writer, cannot_carry
from configsvc.model.data import Data

_STATEMENT = rf"""({NAME})=(?:((?:'[^']*+'|"(?:[^"\\]|\\[\s\S])*+")++)[ \t]*+|(?![ \t]*+["'])([^\\\n\r]*+))$|;.*"""
_HINT = "Write NAME='value', with no comment after it. Outside quotes, systemd drops a backslash."


def writer() -> Writer:
    return Writer(_entry, os_name)


def _entry(name: str, data: Data) -> str:
    text = size_checked_text("systemd", name, data)
    # systemd rejects the whole file for a noncharacter, and logs the value. Its manual also rules out U+FEFF.
    if re.search("[\ufeff\ufdd0-\ufdef]", text) or any(ord(character) & 0xFFFE == 0xFFFE for character in text):
        raise cannot_carry("systemd", "a byte-order mark or a Unicode noncharacter")
    if re.fullmatch(PLAIN, text):
        return f"{name}={text}\n"
    escaped = with_line_ends_kept(re.sub(r'[\\"$`]', r"\\\g<0>", text), '"')
    return f'{name}="{escaped}"\n'


def read(text: str, findings: Findings) -> None:
    for match, line in statements(text, _STATEMENT, findings, _HINT):
        name, quoted, bare = match.groups("")
        if name:
            findings.assign(name, unquoted(quoted) + bare.strip(" \t"), line)
