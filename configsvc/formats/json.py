"""Write and read one flat JSON object of typed values. The output is printable ASCII, so it is safe in a terminal.

The reader also accepts the two other JSON formats: a Hop environment file and a Talend job's arguments.
"""

import re
from collections.abc import Iterator
from itertools import repeat
from json import JSONDecodeError

from configsvc.formats.backslashes import check_quoted_path, quoted_path_lines, with_clear_drive_escape
from configsvc.formats.loading import Findings
from configsvc.formats.writing import Writer
from configsvc.model.data import Data, as_json, as_text, from_json
from configsvc.model.problems import BadValue, Problem
from configsvc.model.text import unicode_escapes
from configsvc.model.types import ORDERED_TYPES


def writer() -> Writer:
    return Writer(_entry, document=_document, omits_null=False)


def _entry(name: str, data: Data) -> str:
    entry = with_clear_drive_escape(f"  {as_json(name)}: {as_json(data)}")
    return re.sub(r"[^ -~]+", lambda run: unicode_escapes(run[0]), entry)


def _document(entries: list[str]) -> str:
    return "{\n" + ",\n".join(entries) + "\n}\n" if entries else "{}\n"


def read(text: str, findings: Findings) -> None:
    if not text.strip():
        return
    try:
        members = from_json(text)
    except BadValue as failure:
        cause = failure.__context__
        findings.report(failure.problem, cause.lineno if isinstance(cause, JSONDecodeError) else None)
        return
    if isinstance(members, list) and members[::2] == ["--context_param"] * (len(members) // 2):
        _read_talend_arguments(members[1::2], text, findings)
        return
    if not isinstance(members, dict):
        findings.report(Problem("bad-json", "Expected one JSON object.", 'Write it as {"name": value, ...}.'), 1)
        return
    if isinstance(variables := members.get("variables"), list) and not findings.is_variable("variables"):
        entries = [entry for entry in variables if isinstance(entry, dict) and {"name", "value"} <= entry.keys()]
        if len(entries) == len(variables):
            findings.is_exported = findings.is_substituted = True
            for entry, line in zip(entries, _lines_of(r'"value"\s*:', text), strict=False):
                findings.assign(as_text(entry["name"]), entry["value"], line)
            return
    suspects = quoted_path_lines(text)
    for (name, data), line in zip(members.items(), _member_lines(text), strict=True):
        if line in suspects:
            check_quoted_path(name, data, line, findings)
        findings.assign(name, data, line)


def _read_talend_arguments(arguments: list[Data], text: str, findings: Findings) -> None:
    from configsvc.formats.talend.values import NULL_MARKER

    findings.is_exported = True
    for argument, line in zip(arguments, _lines_of('"--context_param"', text), strict=False):
        name, equals, value = as_text(argument).partition("=")
        variable = findings.variable(name)
        if not equals:
            findings.skip(line, "it has no =", name)
        elif value == NULL_MARKER or (not value and variable and variable.type in ORDERED_TYPES):
            findings.assign(name, None, line)
        else:
            findings.assign(name, value.replace("\\\\", "\\"), line)


def _lines_of(pattern: str, text: str) -> Iterator[int]:
    """Yield the line number of each match, and then repeat the last one forever."""
    line, position = 1, 0
    for match in re.finditer(pattern, text):
        line, position = line + text.count("\n", position, match.start()), match.start()
        yield line
    yield from repeat(line)


def _member_lines(text: str) -> Iterator[int]:
    """Yield the line number of each member of a valid object, which the standard parser does not report."""
    line, depth = 1, 0
    for match in re.finditer(r'"(?:[^"\\]++|\\.)*+"|[{}:\n]', text):
        token = match[0]
        line += token == "\n"
        depth += (token == "{") - (token == "}")
        if token == ":" and depth == 1:
            yield line
