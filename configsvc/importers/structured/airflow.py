"""Recognise and read what `airflow variables export` writes.

It is one object with sorted keys, indented by four spaces. A variable that holds JSON is written as that JSON. One with
a description is written as an object with `value` and `description`.
"""

import json
import re
from collections.abc import Mapping
from pathlib import PurePosixPath

from configsvc.importers.structured.documents import Document, Item


def has_descriptions(document: Document) -> bool:
    return any(map(_is_described, document.items.values()))


def looks_like_export(name: str, document: Document) -> bool:
    """Return whether the file has the name or the layout of an export. Nothing else tells it from nested settings."""
    stem, text = PurePosixPath(name).stem.lower(), document.text.strip()
    if re.search("airflow|variables", stem):
        return True
    return not re.search("config|settings", stem) and text == json.dumps(json.loads(text), sort_keys=True, indent=4)


def unwrap(items: Mapping[str, Item], descriptions: dict[str, str]) -> dict[str, Item]:
    """Return the variables' values, and add their descriptions to `descriptions`."""
    values = dict(items)
    for name, item in items.items():
        if item.items and _is_described(item):
            values[name] = item.items["value"]
            descriptions.setdefault(name, str(item.items["description"].data or ""))
    return values


def _is_described(item: Item) -> bool:
    entries = item.items or {}
    return entries.keys() == {"value", "description"} and isinstance(entries["description"].data, str | None)
