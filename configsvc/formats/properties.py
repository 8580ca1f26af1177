"""Java properties. What is written is ASCII, so it reads the same in whatever encoding its reader assumes."""

import re
from collections.abc import Iterator

from configsvc.formats.loading import Findings
from configsvc.formats.writing import Writer
from configsvc.model.data import Data, as_text
from configsvc.model.problems import BadValue, Problem
from configsvc.model.text import unicode_escapes

_SPACES = " \t\f"
_SHORT_ESCAPES = {"\t": "\\t", "\n": "\\n", "\f": "\\f", "\r": "\\r"}
_ESCAPED_IN_NAMES = re.compile(r"[^!-~]|[\\=:#!]")
# Less than javaproperties escapes, so that URLs stay readable. A last space is escaped to show that it is meant.
_ESCAPED_IN_VALUES = re.compile(r"[^ -~]|\\|\A | \Z")
_ESCAPE = re.compile(r"\\(.)")
_MEANT_ESCAPES = frozenset("\\tnrfu=:#! \t\f")
_BROKEN_PATH = re.compile(r"""(\b[A-Za-z]:|\A"?(\.\.?|([A-Za-z]:)?\\[^\t\n\r\f]+))[\t\n\r\f]\w""")
_WINDOWS_PATH = re.compile(r"""[=:\s"]([A-Za-z]\\?:|\.\.?|\\)\\\w""")
_DRIVE_ALONE = re.compile(r"[=:\s][A-Za-z]\\?:\\\Z")


def writer() -> Writer:
    return Writer(_entry)


def _entry(name: str, data: Data) -> str:
    return f"{_ESCAPED_IN_NAMES.sub(escape, name)}={_ESCAPED_IN_VALUES.sub(escape, as_text(data))}\n"


def escape(match: re.Match[str]) -> str:
    character = match[0]
    if " " <= character <= "~":
        return "\\" + character
    return _SHORT_ESCAPES.get(character) or unicode_escapes(character)


def read(text: str, findings: Findings) -> None:
    import javaproperties  # Slow to import, and writing does without it.

    if text.lstrip().startswith("<?xml"):
        hint = "A Talend project's .properties files describe its items. Use a built job's contexts/<Env>.properties."
        raise BadValue("not-properties", "The file is XML, not Java properties.", hint)
    lines = text.split("\n")
    for line, source in _joined_lines(lines):
        try:
            pairs = javaproperties.loads(source)
        except javaproperties.InvalidUEscapeError:
            hint = "Double each backslash that is meant as one, as in a Windows path."
            findings.report(Problem("bad-line", "Expected four hexadecimal digits after \\u.", hint), line)
            continue
        for name, value in pairs.items():
            findings.assign(name, value, line)
            findings.check_literal(value, line)
            dropped = not _MEANT_ESCAPES.issuperset(_ESCAPE.findall(source)) or _DRIVE_ALONE.search(lines[line - 1])
            if dropped or _BROKEN_PATH.search(value):
                fate = "is dropped" if dropped else "in a Windows path becomes a control character"
                hint = "Double each backslash that is meant as one, or write the path with /."
                is_path = (
                    _BROKEN_PATH.match(value)
                    or (dropped and _WINDOWS_PATH.search(source))
                    or _DRIVE_ALONE.search(lines[line - 1])
                )
                findings.warn(
                    "backslash-lost", f"A backslash {fate}, as in Java.", hint, line, name if is_path else None
                )
            if value and source[-1] in _SPACES and not _ends_in_escape(source[:-1]):
                findings.kept_spaces(line)


def _joined_lines(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Each entry on one line, with the number of its first. javaproperties takes quadratic time to join them."""
    first, parts = 0, list[str]()
    for number, line in enumerate([*lines, ""], 1):
        part = line.lstrip(_SPACES)
        if not parts:
            if part in ("", "\\") or part.startswith(("#", "!")):
                continue
            first = number
        if _ends_in_escape(part):
            parts.append(part[:-1])
        else:
            yield first, "".join([*parts, part])
            parts = []


def _ends_in_escape(text: str) -> bool:
    return (len(text) - len(text.rstrip("\\"))) % 2 == 1
