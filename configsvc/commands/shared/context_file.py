"""Compare a context with an existing context file, by exported name and by each variable's type.

No secret is read, compared or shown, but the text that a template puts around one is compared. Other OS variables and
files are read and compared, but show only as their references.

The implicit load is not applied, since the file may be the very one that it loads.
"""

import re
from pathlib import Path
from typing import NamedTuple

from configsvc.formats import registry as formats
from configsvc.formats.loading import is_name, text_of
from configsvc.importers import hop, kettle
from configsvc.importers.kettle_hop_flows import is_engine_setting
from configsvc.importers.kettle_hop_variables import REFERENCE, Setting
from configsvc.model import limits
from configsvc.model.data import Data
from configsvc.model.problems import Problem, Refusal
from configsvc.model.variables import Variable
from configsvc.providers.registry import Providers

_HEX = re.compile(r"\$\[([0-7][0-9a-fA-F](?:,[0-7][0-9a-fA-F])*)\]")
_MOST_LEVELS = 50


class Item(NamedTuple):
    written: Data
    line: int | None
    is_stray: bool = False
    """Its name may be a piece of a secret that runs over several lines."""


class ContextFile(NamedTuple):
    items: dict[str, Item]
    warnings: list[Problem]
    substitutes: bool = False
    """Kettle or Hop reads it."""

    def is_noise(self, name: str) -> bool:
        return self.substitutes and is_engine_setting(name) and self.items[name].written == ""

    def as_read(self, data: Data) -> Data:
        """What the file's reader makes of a value."""
        if not self.substitutes or not isinstance(data, str):
            return data
        text = data
        for _ in range(_MOST_LEVELS):
            if (expanded := self._expanded(text)) == text:
                break
            text = expanded
        return _HEX.sub(lambda match: bytes.fromhex(match[1].replace(",", "")).decode(), text)

    def _expanded(self, text: str) -> str:
        room = limits.VALUE_BYTES

        def value(match: re.Match[str]) -> str:
            nonlocal room
            item = self.items.get(match[1])
            found = str(item.written) if item else match[0]
            room -= len(found)
            return found if room >= 0 else ""

        expanded = REFERENCE.sub(value, text)
        return expanded if room >= 0 and len(expanded) <= limits.VALUE_BYTES else text


def read_context_file(
    path: str, format: str | None, separator: str | None, names: set[str], environment: str | None = None
) -> ContextFile:
    file = Providers({}, Path.cwd()).read_file(path, expand=False)
    if isinstance(file, Problem):
        raise Refusal(file)
    content, warnings = file[1], list[Problem]()
    if format == "kettle" or (format is None and kettle.is_properties(Path(path).name)):
        return _of_engine(kettle.parse_settings(content, path, warnings), warnings)
    if format == "hop" or (format is None and formats.loaded_as(path) == "json" and hop.mentions_variables(content)):
        layer = hop.parse_layer(hop.parse_document(content, path, warnings), path)
        if layer is not None and (format or "variables" not in names):
            return _of_engine({name: setting for name, setting in layer.items() if setting}, warnings)
        format = "json"
    variables = {name: Variable(f"file.{name}") for name in names}
    assignments, warnings = formats.read(content, path, format, separator, variables, environment=environment)
    lines, items, strays = text_of(content).split("\n"), {}, set()
    for name, reading, origin in assignments:
        data, line = reading.reveal(), origin.line or 1
        is_bare = lines[line - 1].strip() == name or (data in ("", "=") and line - 1 in strays)
        if is_stray := is_bare or not is_name(name):
            strays.add(line)
        items[name] = Item(data, line, is_stray)
    return ContextFile(items, warnings)


def _of_engine(settings: dict[str, Setting], warnings: list[Problem]) -> ContextFile:
    items = {name: Item(setting.reveal(), setting.line, not is_name(name)) for name, setting in settings.items()}
    return ContextFile(items, warnings, substitutes=True)
