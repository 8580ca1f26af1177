"""Flatten nested settings into dotted names, and put one layer of settings on top of another."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

from configsvc.importers.structured.documents import Item, may_quote
from configsvc.model.passwords import is_usable_name
from configsvc.model.problems import Problem, Refusal

MAX_VALUES = 500_000
MAX_NAME_LENGTH = 500
MERGE = "dynaconf_merge"

Keys: TypeAlias = tuple[str, ...]
Layer: TypeAlias = dict[Keys, Item]
"""Values, keyed by the path to each. A mapping is a value only if it is empty, or is not to be flattened."""


class Budget:
    """Counts the values of all environments, since a small file can give many environments many shared values."""

    def __init__(self) -> None:
        self._left = MAX_VALUES

    def spend(self, count: int) -> None:
        self._left -= count
        if self._left < 0:
            message = f"Counted for each environment, the source has more than the limit of {MAX_VALUES:,} values."
            raise Refusal(Problem("too-large", message, "Import one environment at a time, with --env."))


def flatten(items: Mapping[str, Item], to_do: list[Problem], is_nested: bool = True) -> Layer:
    """Return the values by their paths, and report those whose names no variable can have."""
    layer = dict(_leaves(items, (), to_do, is_nested))
    first: dict[str, Item] = {}
    for keys, item in layer.items():
        if first.setdefault(name := ".".join(keys), item) is not item:
            message = f"The name {name} is given twice: once with dots, and once nested."
            raise Refusal(Problem("duplicate-key", message, "Keep one of them.", item.file, item.line))
    return layer


def _leaves(
    items: Mapping[str, Item], above: Keys, to_do: list[Problem], is_nested: bool
) -> Iterator[tuple[Keys, Item]]:
    for key, item in items.items():
        is_short_form = key == MERGE and above and isinstance(item.data, dict | list)
        keys = above if is_short_form else (*above, key)
        if is_short_form and isinstance(item.data, list):
            item = item._replace(data=[*item.data, MERGE])
        elif is_short_form:
            yield (*above, MERGE), item._replace(data=True, items=None)
        if len(name := ".".join(keys)) > MAX_NAME_LENGTH or not is_usable_name(name):
            message = f"A value{f' in {above[0]}' if above else ''} is skipped, because its name is not valid."
            if may_quote(keys):
                message = f'"{name}" is skipped, because its name is not valid.'
            hint = "Rename it: a name has letters, digits, underscores, dots and hyphens."
            hint += " Or add --no-flatten to import each mapping as one JSON value." * bool(above)
            to_do.append(Problem("bad-name", message, hint, item.file, item.line))
        elif item.items and is_nested:
            yield from _leaves(item.items, keys, to_do, is_nested)
        else:
            yield keys, item


def merged(layers: Iterable[Layer], budget: Budget) -> dict[str, Item]:
    """Merge layers name by name, the last winning. A value replaces a whole mapping, and a mapping a value.

    As in Dynaconf, `dynaconf_merge` in a mapping says whether its lists are appended (true) or it replaces all (false).
    """
    result: Layer = {}
    for layer in layers:
        budget.spend(len(layer) + len(result))
        marks = {keys[:-1]: item.data for keys, item in layer.items() if keys[-1] == MERGE}
        own = {keys: item for keys, item in layer.items() if keys[-1] != MERGE}
        parents = {parent for keys in own for parent in _parents(keys)}
        replaced = {keys for keys, item in own.items() if item.data != {}}
        replaced |= {keys for keys in parents if marks.get(keys, marks.get(keys[:-1])) is False}
        below = result
        result = {k: item for k, item in below.items() if k not in parents and replaced.isdisjoint(_parents(k))}
        filled = {parent for keys in result for parent in _parents(keys)}
        for keys, item in own.items():
            if isinstance(item.data, list):
                rest = [entry for entry in item.data if entry != MERGE]
                is_appended = rest != item.data or any(marks.get(parent) is True for parent in ((), *_parents(keys)))
                old = below[keys].data if is_appended and keys in below else None
                item = item._replace(data=[*old, *rest] if isinstance(old, list) else rest)
            if keys not in filled:
                result.pop(keys, None)
                result[keys] = item
    return {".".join(keys): item for keys, item in result.items()}


def _parents(keys: Keys) -> Iterator[Keys]:
    return (keys[:length] for length in range(1, len(keys)))
