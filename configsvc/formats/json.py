"""One flat JSON object of typed values. What is written is printable ASCII, so no value can steer a terminal."""

import re
from collections.abc import Iterator
from json import JSONDecodeError

from configsvc.formats.loading import Findings
from configsvc.formats.writing import Writer
from configsvc.model.data import Data, as_json, from_json
from configsvc.model.problems import BadValue, Problem
from configsvc.model.text import unicode_escapes


def writer() -> Writer:
    return Writer(_entry, document=_document, omits_null=False)


def _entry(name: str, data: Data) -> str:
    return re.sub(r"[^ -~]+", lambda run: unicode_escapes(run[0]), f"  {as_json(name)}: {as_json(data)}")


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
    if not isinstance(members, dict):
        findings.report(Problem("bad-json", "Expected one JSON object.", 'Write it as {"name": value, ...}.'), 1)
        return
    for (name, data), line in zip(members.items(), _member_lines(text), strict=True):
        findings.assign(name, data, line)


def _member_lines(text: str) -> Iterator[int]:
    """The line of each member of a valid object, which the standard parser does not tell."""
    line, depth = 1, 0
    for match in re.finditer(r'"(?:[^"\\]++|\\.)*+"|[{}:\n]', text):
        token = match[0]
        line += token == "\n"
        depth += (token == "{") - (token == "}")
        if token == ":" and depth == 1:
            yield line
