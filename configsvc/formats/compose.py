"""Write and read Docker Compose's `env_file`, in which `$NAME` is expanded and `#` starts a comment unless quoted."""

import re

from configsvc.formats.backslashes import has_accidental_escape, with_clear_escapes
from configsvc.formats.loading import Findings, statements
from configsvc.formats.os_variables import NAME, PLAIN, os_name, size_checked_text
from configsvc.formats.writing import Writer
from configsvc.model.data import Data

_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "$": "$$"}
_NOTHING = "${_:+}"
_UNESCAPES = {escape: character for character, escape in _ESCAPES.items()} | {"\\t": "\t", "\\$": "$", _NOTHING: ""}
_ESCAPE = "|".join(map(re.escape, _UNESCAPES))
_STATEMENT = (
    rf"(?:export +)?({NAME})="
    rf"""(?:'((?:[^'\\]|\\[^'])*+)'|"((?:[^"\\$]|{_ESCAPE})*+)"|(?![\s"'])((?:(?! #)[^$\n])*+)|)"""
    r"[ \t]*+(?: ?#.*)?$"
)
_HINT = "Write NAME='value'. In double quotes, write each backslash as \\\\ and each $ as $$."


def writer() -> Writer:
    return Writer(_entry, os_name)


def _entry(name: str, data: Data) -> str:
    text = size_checked_text("compose", name, data)
    if re.fullmatch(PLAIN, text):
        return f"{name}={text}\n"
    if not re.search(r"['\\\n\r]", text):
        return f"{name}='{text}'\n"
    return f'{name}="{with_clear_escapes(text.translate(str.maketrans(_ESCAPES)), _NOTHING)}"\n'


def read(text: str, findings: Findings) -> None:
    for match, line in statements(text, _STATEMENT, findings, _HINT):
        name, single_quoted, double_quoted, bare = match.groups("")
        if has_accidental_escape(double_quoted):
            findings.warn("backslash-lost", "A backslash starts an escape in double quotes.", _HINT, line, lost=name)
        unescaped = re.sub(_ESCAPE, lambda escape: _UNESCAPES[escape[0]], double_quoted)
        findings.assign(name, single_quoted + unescaped + bare.rstrip(), line)
