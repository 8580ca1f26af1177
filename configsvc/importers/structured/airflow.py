"""Read what `airflow variables export` writes.

It is one object, with a key for each variable. A variable that holds JSON is written as that JSON, so any JSON object
may be an export. One with a description is written as an object with `value` and `description`.
"""

import json
from collections.abc import Mapping

from configsvc.importers.structured.documents import Document, Item


def is_as_exported(document: Document) -> bool:
    """Return whether the text is exactly what Airflow writes for this data: sorted, and indented by four spaces."""
    return document.text.strip().splitlines() == json.dumps(json.loads(document.text), sort_keys=True, indent=4).split(
        "\n"
    )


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
