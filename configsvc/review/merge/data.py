"""Split a document's data into parts that are merged independently, and do a three-way merge of those.

A value is one part, even if it is a list or a mapping. In a schema, each option of a variable, each rule, each
entry of `uses` and each fallback value is one part. So is each value of a rollout, and its stages together.
"""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Literal, NamedTuple, TypeAlias

from configsvc.documents.layout import is_rollout
from configsvc.documents.yaml import parser as nodes
from configsvc.documents.yaml.parser import Mapping, Node, Scalar, Sequence
from configsvc.documents.yaml.positions import Keys
from configsvc.documents.yaml.writer import flow, one_line
from configsvc.model.problems import Problem, Refusal, refuse_errors

Side: TypeAlias = Literal["mine", "theirs"]
Parts: TypeAlias = "dict[str, Part]"
Part: TypeAlias = "Node | Parts"

VARIABLE_SECTIONS = ("variables", "returns")
_LIST_SECTIONS = ("rules", "uses")
_TYPED_IN_JSON = re.compile(r"true|false|-?[0-9][0-9.eE+-]*")


class Items(dict[str, "Part"]):
    """The items of a list, keyed by names that identify the same item in every version of the document."""


class Clash(NamedTuple):
    keys: Keys
    mine: "Part | None"
    theirs: "Part | None"
    base: "Part | None"


def read(file: str, content: bytes, base: "Parts | None" = None) -> Parts:
    """Parse a document, or raise Refusal. List items that correspond to items of `base` get the same names."""
    root, problems = nodes.parse(content, file)
    refuse_errors(problems)
    parts = _entries(root)
    if parts is None:
        message, hint = "Expected the document to be a mapping.", "Write it like `name: value`."
        raise Refusal(Problem("bad-shape", message, hint, file, root.line))
    for key, node in parts.items() if file.startswith("schemas/") else ():
        if key in VARIABLE_SECTIONS and (variables := _entries(node)) is not None:
            parts[key] = {name: v if (found := _entries(v)) is None else found for name, v in variables.items()}
        elif key == "fallback" and (options := _entries(node)) is not None:
            if "values" in options and (values := _entries(options["values"])) is not None:
                options["values"] = values
            parts[key] = options
        elif key in _LIST_SECTIONS and isinstance(node, Sequence):
            earlier = (base or {}).get(key)
            parts[key] = _name_items(node.items, earlier if isinstance(earlier, Items) else Items())
    if is_rollout(file) and "set" in parts and (values := _entries(parts["set"])) is not None:
        parts["set"] = values
    return parts


def merge(base: Parts, mine: Parts, theirs: Parts, keep: Side, clashes: list[Clash], keys: Keys = ()) -> Parts:
    """Merge the parts. If both sides changed a part differently, add it to `clashes` and take the side `keep`."""
    merged = Items() if isinstance(mine, Items) or isinstance(theirs, Items) else {}
    for key in mine | theirs:
        old, ours, other = base.get(key), mine.get(key), theirs.get(key)
        part: Part | None
        if _are_divisible(old, ours, other, is_section=not keys or keys == ("fallback",)):
            part = merge(children_of(old), children_of(ours), children_of(other), keep, clashes, (*keys, key))
            if not part and (old is not None) and (ours is None or other is None):
                part = None
        elif same(old, ours):
            part = other
        elif same(old, other) or same(ours, other):
            part = ours
        else:
            clashes.append(Clash((*keys, key), ours, other, old))
            part = ours if keep == "mine" else other
        if part is not None:
            merged[key] = part
    return merged


def same(one: "Part | None", other: "Part | None") -> bool:
    return _canonical(one) == _canonical(other)


def children_of(part: "Part | None") -> Parts:
    return part if isinstance(part, dict) else {}


def differences(old: Parts, new: Parts, keys: Keys = ()) -> "Iterator[tuple[Keys, Part | None]]":
    """Yield what to set in `old` to get `new`, with None for a removal. A list is compared as a whole."""
    for key in old | new:
        before, after = old.get(key), new.get(key)
        if type(before) is dict and type(after) is dict:
            yield from differences(before, after, (*keys, key))
        elif not same(before, after):
            yield (*keys, key), after


def as_yaml(part: Part) -> str:
    """Format a part as one line of YAML."""
    if isinstance(part, Items):
        return "[" + ", ".join(map(as_yaml, part.values())) + "]"
    if isinstance(part, dict):
        return "{" + ", ".join(f"{flow(key)}: {as_yaml(item)}" for key, item in part.items()) + "}"
    return one_line(part)


def _are_divisible(old: "Part | None", ours: "Part | None", other: "Part | None", is_section: bool) -> bool:
    """Return whether to merge a part's children. A missing section counts as empty; a missing variable does not."""
    present = [part for part in (ours, other) if part is not None]
    return all(isinstance(part, dict) for part in (*present, old or {})) and (is_section or len(present) == 2)


def _entries(node: Part) -> "Parts | None":
    if isinstance(node, Mapping):
        return dict(node.entries)
    return {} if isinstance(node, Scalar) and node.null else None


def _canonical(part: "Part | None") -> str:
    """Return a form that is equal for two ways of writing the same data, whatever the variable's type."""
    if isinstance(part, Scalar):
        return (
            "~" if part.null else part.text if part.plain and _TYPED_IN_JSON.fullmatch(part.text) else repr(part.text)
        )
    if isinstance(part, Sequence):
        return "[" + ",".join(map(_canonical, part.items)) + "]"
    if isinstance(part, Items):
        return "[" + ",".join(sorted(map(_canonical, part.values()))) + "]"
    if part is None:
        return ""
    entries = part.entries if isinstance(part, Mapping) else part
    return "{" + ",".join(f"{key!r}:{_canonical(entries[key])}" for key in sorted(entries)) + "}"


def _name_items(items: list[Node], base: Items) -> Items:
    """Name each item after the matching item of `base`: an equal one, else by subject, message or position."""
    names: dict[int, str] = {}
    unmatched = dict(base)
    for feature in (_canonical, _subject, _message):
        candidates: dict[str, list[str]] = {}
        for name, part in unmatched.items():
            candidates.setdefault(feature(part), []).append(name)
        for at, item in enumerate(items):
            if at not in names and feature(item) and candidates.get(feature(item)):
                names[at] = candidates[feature(item)].pop(0)
                del unmatched[names[at]]
    order = list(base)
    matcher = SequenceMatcher(None, order, [names.get(at, "") for at in range(len(items))], autojunk=False)
    for _, start, end, new_start, new_end in matcher.get_opcodes():
        for name, at in zip(order[start:end], range(new_start, new_end), strict=False):
            if at not in names and name in unmatched and _text(unmatched[name], "check"):
                names[at] = name
    named = Items()
    for at, item in enumerate(items):
        name = names.get(at) or _subject(item) or "?"
        while at not in names and (name in named or name in base):
            name += " "
        named[name] = item
    return named


def _subject(item: Part) -> str:
    """Return the check of a rule, or the group of an entry of `uses`."""
    if isinstance(item, Scalar):
        return item.text
    return _text(item, "check") or _text(item, "group")


def _message(item: Part) -> str:
    return _text(item, "message")


def _text(item: Part, key: str) -> str:
    value = item.entries.get(key) if isinstance(item, Mapping) else None
    return value.text if isinstance(value, Scalar) else ""
