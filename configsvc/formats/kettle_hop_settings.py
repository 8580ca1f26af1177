"""Parse the files from which Kettle and Hop take their variables, as those engines do."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from configsvc.formats import registry as formats
from configsvc.formats.loading import text_of
from configsvc.model.data import Data, as_text, from_json
from configsvc.model.definitions import Reading
from configsvc.model.encoding import decode_for_search, unicode_encoding
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.text import is_garbled

REFERENCE = re.compile(r"\$\{(\w[\w.-]*)\}")
"""This excludes `%%x%%`, which inside a value is expanded only for a field that itself uses `%%name%%`."""

KETTLE_FILE_NAME = re.compile(r"(?:(.+)[._-])?kettle(?:[._-](.+))?\.properties(?:[._-](.+))?", re.IGNORECASE)
_ENGINE_SETTING = re.compile(r"(KETTLE|HOP|PENTAHO)_|(s3\.)?vfs\.")


class Setting(NamedTuple):
    """A variable's value in a Kettle or Hop configuration file."""

    text: Reading
    file: str
    line: int | None = None
    description: str = ""

    def reveal(self) -> str:
        return str(self.text.reveal())


Layer = dict[str, Setting | None]
"""The variables of one of Hop's files. None unsets a variable."""


def is_engine_setting(name: str) -> bool:
    """Return whether the variable configures the engine itself."""
    return _ENGINE_SETTING.match(name) is not None


def is_kettle_properties(name: str) -> bool:
    """Return whether the file is named like a `kettle.properties`, such as `kettle-prod.properties`."""
    return KETTLE_FILE_NAME.fullmatch(PurePosixPath(name).name) is not None


def parse_settings(content: bytes, file: str, warnings: list[Problem]) -> dict[str, Setting]:
    """Return the settings of Kettle's properties file, and warn where its encoding changes the values."""
    encoding = unicode_encoding(content)
    if encoding.codec != "utf-8":
        warnings.append(Problem("encoding", "Kettle cannot read UTF-16, so it has none of these values.", file=file))
    else:
        if encoding.mark:
            message = "Kettle reads the byte-order mark as part of the first line. It is ignored here."
            warnings.append(Problem("encoding", message, file=file, line=1))
        # Kettle reads ISO-8859-1 whatever the file was saved as, and its jobs are to get what they got before.
        content = content.removeprefix(encoding.mark).decode("latin-1").encode()
    assignments, problems = formats.read(content, file, "properties")
    warnings += problems
    settings = {item.name: Setting(item.value, file, item.origin.line) for item in assignments}
    for setting in settings.values():
        if is_garbled(setting.reveal()):
            message = "The value is saved as UTF-8, which Kettle garbles. It is imported as Kettle reads it."
            warnings.append(Problem("encoding", message, "Correct it with `ctx set`.", file, setting.line))
    return settings


def parse_document(content: bytes, file: str, warnings: list[Problem]) -> Data:
    """Parse one of Hop's JSON files."""
    try:
        return from_json(text_of(content, lambda warning: warnings.append(warning._replace(file=file))))
    except BadValue as failure:
        raise Refusal(failure.problem._replace(file=file)) from None


def mentions_variables(content: bytes) -> bool:
    """Return whether the content could be a Hop environment file."""
    return '"variables"' in decode_for_search(content)


def parse_layer(document: Data, file: str) -> Layer | None:
    """Return the variables of a parsed file, or None if it has no list of variables."""
    entries = value_at(document, "config", "variables") or value_at(document, "variables")
    if not isinstance(entries, list):
        return None
    layer: Layer = {}
    for position, entry in enumerate(entries, 1):
        name, value = value_at(entry, "name"), value_at(entry, "value")
        if not isinstance(entry, dict) or isinstance(value, list | dict):
            hint = 'Write it like {"name": "DB_HOST", "value": "db.example.com"}.'
            raise Refusal(
                Problem("bad-shape", f"Variable {position} does not have a name and a string value.", hint, file)
            )
        if name:
            description = as_text(entry.get("description") or "")
            layer[as_text(name)] = None if value is None else Setting(Reading(as_text(value)), file, None, description)
    return layer


def value_at(data: Data, *keys: str) -> Data:
    """Return the value under a path of keys, or None if there is none."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data
