"""Write values as one line of YAML that reads back as exactly the same text."""

import json
import re
from typing import TypeAlias

from configsvc.documents.yaml.parser import Mapping, Node, Sequence

Plain: TypeAlias = "str | list[Plain] | dict[str, Plain] | None"
"""A node's data, without line numbers and quoting."""

_SAFE_UNQUOTED = re.compile(r"(-?\w|/|\./)([\w/.@+=\\ -]|:(?=[\w/\\])|(?<! )#)*(?<! )")
_TYPED_BY_YAML = re.compile(
    r"y|n|yes|no|on|off|true|false|null|-?0[xob]\w+|-?[\d_][\d_:]*(\.[\d_]*)?(e[-+]?\d+)?|\d{4}-\d+-\d+([t ].*)?",
    re.IGNORECASE,
)


def plain(node: Node) -> Plain:
    if isinstance(node, Mapping):
        return {key: plain(item) for key, item in node.entries.items()}
    if isinstance(node, Sequence):
        return [plain(item) for item in node.items]
    return None if node.null else node.text


def flow(value: Plain) -> str:
    """Write data in YAML's flow style, with quotes only where they are needed."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    if value is None:
        return "null"
    return value if value != "null" and _SAFE_UNQUOTED.fullmatch(value) else quoted(value)


def one_line(node: Node) -> str:
    """Write a node in flow style. Unlike `flow`, this keeps quotes, because `"1"` is not `1` in a JSON value."""
    if isinstance(node, Mapping):
        return "{" + ", ".join(f"{flow(key)}: {one_line(item)}" for key, item in node.entries.items()) + "}"
    if isinstance(node, Sequence):
        return "[" + ", ".join(map(one_line, node.items)) + "]"
    return flow(plain(node)) if node.plain else quoted(node.text)


def string(text: str) -> str:
    """Write a string variable's text, quoted if other tools would read it as a number, a date or a bool."""
    return quoted(text) if _TYPED_BY_YAML.fullmatch(text) else flow(text)


def quoted(text: str) -> str:
    if text.isprintable() and ("\\" in text or '"' in text) and "'" not in text:
        return f"'{text}'"
    escaped = json.dumps(text, ensure_ascii=False)
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in escaped)
