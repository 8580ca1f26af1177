"""Convert each environment's values to a group's variables, with their types, secrecy and references."""

import re
from collections import defaultdict
from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from pathlib import PurePath

from configsvc.importers.placeholders import (
    PLACEHOLDER,
    OsVariable,
    Part,
    Unresolved,
    add_variable,
    spring_parts,
    value_warnings,
)
from configsvc.importers.source_model import Found, FoundGroup, FoundValue, FoundVariable
from configsvc.importers.structured.documents import Item
from configsvc.model.data import Data, as_text
from configsvc.model.definitions import Layer, Name, Origin, Reading
from configsvc.model.passwords import may_be_secret, may_name_secret

_TYPES = ((bool, "bool"), (int, "int"), (Decimal, "decimal"), (datetime, "datetime"), (date, "date"), (dict, "json"))
_DYNACONF_TOKEN = re.compile(
    r"@(?:format|jinja|str|int|float|bool|json|get|merge|merge_unique|insert|del|reset|read_file|none|null)\b"
)
_DYNACONF_FIELD = re.compile(r"\{env\[(\w+)\]\}|\{this\.([\w.]+)\}|\{\{|\}\}|[{}]")
_DEFAULT = r"""(\d+|"[^"\\#]*"|'[^'\\]*')"""
_ERB_VARIABLE = re.compile(
    rf"""<%=\s*+ENV(?:\[["'](\w+)["']\](?:\s*+\|\|\s*+{_DEFAULT})?"""
    rf"""|\.fetch\(["'](\w+)["'](?:,\s*+{_DEFAULT})?\)(?:\s*+\{{\s*+{_DEFAULT}\s*+\}})?)\s*+%>"""
)


def add_group(
    found: Found, name: str, environments: Mapping[str, Mapping[str, Item]], program: str | None
) -> FoundGroup:
    """Add a group to `found`. `program` is "spring" or "airflow" if the files are for one of those."""
    group = FoundGroup(name)
    kinds = defaultdict[str, set[str | None]](set)
    taken = {key for items in environments.values() for key in items}
    for environment, items in environments.items():
        own, parts = FoundGroup(name), _parts(items, program)
        for key, item in items.items():
            origin, pieces = Origin(Layer.LOAD, item.file, item.line), [part for part in parts.get(key, ()) if part]
            if all(isinstance(part, str | Unresolved) for part in pieces):
                text = "".join(map(str, pieces)) if pieces and all(isinstance(p, str) for p in pieces) else item.data
                value = FoundValue(Reading(text), file=item.file, line=item.line)
                own.variables[key] = FoundVariable(key, values={environment: value})
                kinds[key].update([_type(item.data)] if item.data is not None else ())
            else:
                add_variable(own, environment, key, pieces, origin, taken)
                kinds[key].add(None)
            own.variables[key].secret |= _holds_secret(item.data) or PurePath(item.file).name.startswith(".secrets.")
            found.to_do += value_warnings(key, as_text(item.data), pieces, origin)
        for key, variable in own.variables.items():
            known = group.variables.setdefault(key, variable)
            known.values |= variable.values
            known.secret |= variable.secret
    for key, seen in kinds.items():
        group.variables[key].type = _common_type(seen)
    if group.variables:
        found.groups[name] = group
    return group


def _type(data: Data) -> str | None:
    """Return the type of a value, or None for a whole number that the writer should infer, since it may be a port."""
    if isinstance(data, list):
        return "list" if all(isinstance(item, str) for item in data) else "json"
    return (
        None
        if type(data) is int and abs(data) < 65536
        else next((n for t, n in _TYPES if isinstance(data, t)), "string")
    )


def _common_type(kinds: set[str | None]) -> str | None:
    for wider, narrower in (("int", {None}), ("decimal", {None, "int"}), ("json", {"list"})):
        if wider in kinds and kinds <= {wider, *narrower}:
            return wider
    return next(iter(kinds)) if len(kinds) == 1 else None if kinds == {None, "bool"} else "string"


def _holds_secret(data: Data, name: str | None = None) -> bool:
    """Return whether a list or a mapping has a secret anywhere inside, as in `[{name: DB_PASSWORD, value: x}]`."""
    if isinstance(data, dict):
        label = data.get("name") or data.get("key") or data.get("Name") or data.get("Key")
        if isinstance(label, str) and may_name_secret(label):
            return True
        return any(
            _holds_secret(item, f"{name or ''}.{key}"[-200:]) or may_be_secret("", key) for key, item in data.items()
        )
    if isinstance(data, list):
        flags = (item for item in data[:-1] if isinstance(item, str) and item.startswith("-"))
        command = " ".join(item for item in data if isinstance(item, str))
        return (
            any(map(may_name_secret, flags))
            or may_be_secret("", command)
            or any(_holds_secret(item, name or "") for item in data)
        )
    return name is not None and data not in (None, "") and may_be_secret(name, as_text(data))


def translated_names(items: Mapping[str, Item]) -> list[str]:
    """List the texts that have a placeholder of Dynaconf's or Rails' which an import replaces."""
    return [
        name
        for name, parts in _parts(items, None).items()
        if parts != [items[name].data] and not all(isinstance(part, Unresolved) for part in parts)
    ]


def _parts(items: Mapping[str, Item], program: str | None) -> dict[str, list[Part]]:
    """Split each text into references and the text between them, as the program that reads the file does."""
    if program == "airflow":
        return {}
    texts = {name: item.data for name, item in items.items() if isinstance(item.data, str)}
    if program == "spring":
        parts = spring_parts(dict.fromkeys(items, "") | texts)
    else:
        names = {name.casefold(): name for name in items}
        parts = {name: _dynaconf_parts(text, name, names) or _erb_parts(text) for name, text in texts.items()}
    for name, item in items.items():
        if isinstance(item.data, list | dict) and re.search(r'\$\{|<%|"@format |"dynaconf_merge', as_text(item.data)):
            parts[name] = [Unresolved(as_text(item.data))]
    return parts


def _dynaconf_parts(text: str, own: str, names: Mapping[str, str]) -> list[Part]:
    """Split `@format {env[HOME]}/{this.name}`. Dynaconf's other tokens are not translated."""
    if not text.startswith("@format "):
        return [Unresolved(text)] if _DYNACONF_TOKEN.match(text) else []
    parts: list[Part] = []
    end = len("@format ")
    for field in _DYNACONF_FIELD.finditer(text):
        parts.append(text[end : field.start()])
        end = field.end()
        if field[1]:
            parts.append(OsVariable(field[1]))
        elif field[2] and (name := names.get(field[2].casefold(), own)) != own:
            parts.append(Name(name))
        elif field[0] in ("{{", "}}"):
            parts.append(field[0][0])
        else:
            return [Unresolved(text)]
    return [*parts, text[end:]]


def _erb_parts(text: str) -> list[Part]:
    """Split text at the OS variables that Rails fills in, such as `<%= ENV.fetch("POOL") { 5 }%>`."""
    parts: list[Part] = []
    end = 0
    for tag in _ERB_VARIABLE.finditer(text):
        default = tag[2] or tag[4] or tag[5]
        parts += [
            text[end : tag.start()],
            OsVariable(tag[1] or tag[3], default and default.strip(default[0] * (default[0] in "\"'"))),
        ]
        end = tag.end()
    parts.append(text[end:])
    is_unknown = any(isinstance(part, str) and ("<%" in part or re.search(PLACEHOLDER, part)) for part in parts)
    return [Unresolved(text)] if is_unknown else parts
