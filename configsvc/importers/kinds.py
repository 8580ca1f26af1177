"""The kinds of source, and the reader of each. A reader is loaded only when it is used."""

from importlib import import_module
from pathlib import Path

from configsvc.importers.found import Found, ReadOptions

FLAT = ("properties", "dotenv")
"""Those that hold one environment of one group."""

_READERS = {
    "properties": ("flat", "read_properties"),
    "dotenv": ("flat", "read_dotenv"),
    "talend": ("talend", "read"),
    "kettle": ("kettle", "read"),
    "hop": ("hop", "read"),
    "csv": ("sheets", "read"),
    "xlsx": ("sheets", "read"),
    "jdbc": ("jdbc", "read"),
}


def read(kind: str, source: Path | str, options: ReadOptions) -> Found:
    module, function = _READERS[kind]
    found: Found = getattr(import_module(f"{__package__}.{module}"), function)(source, options)
    return found
