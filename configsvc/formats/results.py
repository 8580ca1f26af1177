r"""Parse the `name=value` lines that a job writes as its results.

A value is the rest of its line, so `dir=C:\new` keeps its backslash. Java's `Properties.store` writes `dir=C\:\\new`
for the same value, below a comment with the date. Escapes are read only below such a comment. No problem quotes a line.
"""

import re
from typing import NamedTuple

from configsvc.model.problems import BadValue, Problem, refuse_errors

_MAX_PROBLEMS = 20
_JAVA_DATE = re.compile(r"#[A-Z][a-z]{2} [A-Z][a-z]{2} \d\d \d\d:\d\d:\d\d \S+ \d{4}")
_STORED_BY_JAVA = re.compile(r"(?:\\ |(?! ))(?:[^\\=:#!\t\f]|\\[\\=:#!tnrf]|\\u[0-9A-Fa-f]{4})*+")
_QUOTED = re.compile(r"\"(?:[^\"]|\"\")*+\"|'[^']*+'")
_CLEAR_ESCAPE = re.compile(r'(?:[^\\]|\\[\\tnrf ])*+\\[=:#!]|(?![\["])(?:[^\\]|\\[\\tnrf ])*+\\u')
"""It matches a value with an escape that neither a path nor JSON is likely to have."""


class Line(NamedTuple):
    number: int
    value: str


def parse(text: str) -> dict[str, Line]:
    """Return the last line of each name. The text must have LF line endings. Raises Refusal."""
    found: dict[str, Line] = {}
    problems: list[Problem] = []
    is_java = False
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or line.lstrip().startswith(("#", "!")):
            is_java = is_java or _JAVA_DATE.fullmatch(line) is not None
            continue
        try:
            name, value = _entry(line, is_java)
            found[name] = Line(number, value)
        except BadValue as failure:
            problems.append(failure.problem._replace(line=number))
            if len(problems) == _MAX_PROBLEMS:
                break
    refuse_errors(problems)
    return found


def _entry(line: str, is_java: bool) -> tuple[str, str]:
    name, equals, value = line.partition("=")
    if not equals or not name.strip():
        hint = "Write one name=value on each line, with = as the separator and without a header."
        raise BadValue("bad-line", "Expected name=value.", hint)
    if name.lstrip().startswith(('"', "'")):
        raise BadValue("bad-line", "The line starts with a quote.", "Write name=value without quotes.")
    # Another program may have added lines to Java's. A line that Java cannot have written is one of those.
    if _STORED_BY_JAVA.fullmatch(name) and _STORED_BY_JAVA.fullmatch(value):
        if is_java:
            from javaproperties import unescape  # It is slow to import.

            return unescape(name).strip(), unescape(value)
        if _CLEAR_ESCAPE.match(value):
            message = "A backslash could be part of the value, or an escape as in Java properties."
            hint = "Keep the date comment that Properties.store writes first, or write the value without escapes."
            raise BadValue("ambiguous-escape", message, hint)
    if _QUOTED.fullmatch(value.strip()):
        hint = "Write it without them. If they belong to it, as to an ETag, use `ctx return` or Properties.store."
        raise BadValue("ambiguous-quotes", "The quotes could be part of the value, or only enclose it.", hint)
    return name.strip(), value.strip()
