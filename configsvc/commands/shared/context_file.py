"""Read an existing context file, giving each value both as it is written and as the file's reader would see it."""

import re
from pathlib import Path
from typing import NamedTuple

from configsvc.formats import registry as formats
from configsvc.formats.kettle_hop_settings import (
    REFERENCE,
    Setting,
    is_engine_setting,
    is_kettle_properties,
    mentions_variables,
    parse_document,
    parse_layer,
    parse_settings,
)
from configsvc.formats.loading import is_name, text_of
from configsvc.model import limits
from configsvc.model.data import Data
from configsvc.model.problems import Problem, Refusal
from configsvc.model.variables import Variable
from configsvc.providers.registry import Providers

_HEX = re.compile(r"\$\[([0-7][0-9a-fA-F](?:,[0-7][0-9a-fA-F])*)\]")
_MAX_DEPTH = 50


class Item(NamedTuple):
    written: Data
    line: int | None
    is_fragment: bool = False
    """The name may be a fragment of a secret that spans several lines."""


class ContextFile(NamedTuple):
    items: dict[str, Item]
    warnings: list[Problem]
    substitutes: bool = False
    """Kettle or Hop reads the file, and expands the variables in its values."""

    def is_empty_engine_setting(self, name: str) -> bool:
        """Return whether this is one of the engine's own settings, left empty."""
        return self.substitutes and is_engine_setting(name) and self.items[name].written == ""

    def as_read(self, data: Data) -> Data:
        """Return a value as the file's reader would expand it."""
        if not self.substitutes or not isinstance(data, str):
            return data
        text = data
        for _ in range(_MAX_DEPTH):
            if (expanded := self._expanded(text)) == text:
                break
            text = expanded
        return _HEX.sub(lambda match: bytes.fromhex(match[1].replace(",", "")).decode(), text)

    def _expanded(self, text: str) -> str:
        remaining = limits.VALUE_BYTES

        def value(match: re.Match[str]) -> str:
            nonlocal remaining
            item = self.items.get(match[1])
            found = str(item.written) if item else match[0]
            remaining -= len(found)
            return found if remaining >= 0 else ""

        expanded = REFERENCE.sub(value, text)
        return expanded if remaining >= 0 and len(expanded) <= limits.VALUE_BYTES else text


def read_context_file(
    path: str, format: str | None, separator: str | None, names: set[str], environment: str | None = None
) -> ContextFile:
    file = Providers({}, Path.cwd()).read_file(path, expand=False)
    if isinstance(file, Problem):
        raise Refusal(file)
    content, warnings = file[1], list[Problem]()
    if format == "kettle" or (format is None and is_kettle_properties(Path(path).name)):
        return _from_engine_settings(parse_settings(content, path, warnings), warnings)
    if format == "hop" or (format is None and formats.loaded_as(path) == "json" and mentions_variables(content)):
        layer = parse_layer(parse_document(content, path, warnings), path)
        if layer is not None and (format or "variables" not in names):
            return _from_engine_settings({name: setting for name, setting in layer.items() if setting}, warnings)
        format = "json"
    variables = {name: Variable(f"file.{name}") for name in names}
    assignments, warnings = formats.read(content, path, format, separator, variables, environment=environment)
    lines, items, fragment_lines = text_of(content).split("\n"), {}, set()
    for name, reading, origin in assignments:
        data, line = reading.reveal(), origin.line or 1
        is_bare = lines[line - 1].strip() == name or (data in ("", "=") and line - 1 in fragment_lines)
        if is_fragment := is_bare or not is_name(name):
            fragment_lines.add(line)
        items[name] = Item(data, line, is_fragment)
    return ContextFile(items, warnings)


def _from_engine_settings(settings: dict[str, Setting], warnings: list[Problem]) -> ContextFile:
    items = {name: Item(setting.reveal(), setting.line, not is_name(name)) for name, setting in settings.items()}
    return ContextFile(items, warnings, substitutes=True)
