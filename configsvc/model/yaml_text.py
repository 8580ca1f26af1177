"""Write values as one line of YAML that reads back as exactly the same text."""

import json
import re
from typing import TypeAlias

import yaml

from configsvc.model.nodes import Mapping, Node, Sequence

Plain: TypeAlias = "str | list[Plain] | dict[str, Plain] | None"
"""A node without its places and its quoting."""


def plain(node: Node) -> Plain:
    if isinstance(node, Mapping):
        return {key: plain(item) for key, item in node.entries.items()}
    if isinstance(node, Sequence):
        return [plain(item) for item in node.items]
    return None if node.null else node.text


def flow(value: Plain) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    if value is None:
        return "null"
    is_safe = re.fullmatch(r"(-?\w|/|\./)([\w/.@+=\\ -]|:(?=[\w/\\])|(?<! )#)*(?<! )", value) and value != "null"
    return value if is_safe else quoted(value)


def string(text: str) -> str:
    """Text for a string variable. It is quoted where other tools would take it for a number, a date or a bool."""
    tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
    return flow(text) if tag.endswith(":str") else quoted(text)


def quoted(text: str) -> str:
    if text.isprintable() and ("\\" in text or '"' in text) and "'" not in text:
        return f"'{text}'"
    escaped = json.dumps(text, ensure_ascii=False)
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in escaped)
