"""Find the environments in a file that has a top-level section for each, as Dynaconf and Rails write them."""

import re
from collections.abc import Collection
from typing import NamedTuple

from configsvc.importers.environment_names import environment_in
from configsvc.importers.structured.documents import Document, Item
from configsvc.importers.structured.layers import MERGE, Keys, Layer, flatten
from configsvc.model.problems import Problem

_SHARED = ("default", "defaults", "dynaconf", "shared", "common", "base")
_GLOBAL = "global"


class Sections(NamedTuple):
    """A file's values. `below` and `above` are for every environment, and lose or win against its own."""

    below: list[Layer]
    environments: dict[str, Layer]
    above: list[Layer]


def is_section_name(name: str, known: Collection[str]) -> bool:
    return name.casefold() in (*_SHARED, _GLOBAL) or environment_in(name, known) == name


def find_sections(document: Document, known: Collection[str], is_nested: bool, to_do: list[Problem]) -> Sections | None:
    """Return the file's sections, or None if its top-level names are not environments."""
    items = {name: item for name, item in document.items.items() if name != MERGE}
    mappings = {name: item.items or {} for name, item in items.items() if item.items is not None or item.data is None}
    shared = [name for name in mappings if name.casefold() in (*_SHARED, _GLOBAL)]
    stages = [name for name in mappings if name not in shared and is_section_name(name, known)]
    usual_keys = {key.casefold() for name in (*shared, *stages) for key in mappings[name]}
    only_sections = len(mappings) == len(items)
    has_default = only_sections and "default" in map(str.casefold, shared)
    is_named = only_sections and not {name.casefold() for name in known}.isdisjoint(map(str.casefold, stages))
    familiar = {*shared, *stages}
    merged_in = _merged_in(document) - set(stages)
    alike = [
        name
        for name, keys in mappings.items()
        if name not in familiar and name not in merged_in
        if has_default or not usual_keys.isdisjoint(map(str.casefold, keys))
    ]
    is_certain = len(familiar) == len(items) or (stages and len(familiar | merged_in) > 1)
    if not usual_keys or not (is_certain or (alike and (has_default or is_named))):
        return None
    mark = {MERGE: document.items[MERGE]} if MERGE in document.items else {}
    sections = {*familiar, *alike, *merged_in}
    below = [flatten({name: item for name, item in items.items() if name not in sections}, to_do, is_nested)]
    layers = {name: flatten(mark | mappings[name], to_do, is_nested) for name in (*shared, *stages, *alike)}
    # A section that others take with `<<` applies only to those, except that Rails always applies `shared`.
    applied = [name for name in shared if name not in merged_in or name == "shared" or not (stages or alike)]
    below += [layers[name] for name in applied if name.casefold() != _GLOBAL]
    above = [layers[name] for name in applied if name.casefold() == _GLOBAL]
    return Sections(below, {name: layers[name] for name in (*stages, *alike)}, above)


def _merged_in(document: Document) -> set[str]:
    """Return the top-level names that have a YAML anchor which the file uses."""
    aliases = set(re.findall(r"\*([\w.-]+)", document.text))
    anchors = re.findall(r"""(?m)^["']?([\w.-]++)["']? *+:\s++&([\w.-]+)""", document.text)
    return {
        name for name, anchor in anchors if anchor in aliases and name in document.items and document.items[name].items
    }


def spelled_alike(layers: list[Layer]) -> list[Layer]:
    """Spell each name as the first layer that has it does, since Dynaconf ignores case and reads `a__b` as nested."""
    spellings: dict[str, Keys] = {}
    result = []
    for layer in layers:
        names = {keys: ".".join(keys).replace("__", ".").casefold() for keys in layer}
        is_distinct = len(set(names.values())) == len(names)
        result.append(
            {spellings.get(names[keys], keys): item for keys, item in layer.items()} if is_distinct else layer
        )
        spellings = {name: keys for keys, name in names.items()} | spellings
    return result


def inherited_in_part(below: list[Layer], own: Layer, environment: str) -> list[Problem]:
    """Report each mapping that an environment gives only a part of, since readers differ on whether they merge it."""
    marked = {keys[:1] if keys[1:] else () for keys in own if MERGE in keys}
    tops: dict[str, Item] = {
        keys[0]: item for keys, item in own.items() if keys[1:] and marked.isdisjoint([(), keys[:1]])
    }
    partial = sorted({keys[0] for layer in below for keys in layer if keys[1:] and keys[0] in tops and keys not in own})
    hint = "Dynaconf does that only if merging is enabled. Otherwise add dynaconf_merge: false to the section."
    return [
        Problem(
            "merged-mapping",
            f"The rest of {name} comes from the shared section.",
            hint,
            tops[name].file,
            tops[name].line,
            environment,
        )
        for name in partial
    ]
