"""Map each kind of source to its reader. A reader's module is imported only when it is used."""

from importlib import import_module
from pathlib import Path

from configsvc.importers.source_model import Found, ReadOptions

FLAT = ("properties", "dotenv")
"""The kinds of source that contain one environment of one group."""

_READERS = {
    "properties": ("properties_and_dotenv", "read_properties"),
    "dotenv": ("properties_and_dotenv", "read_dotenv"),
    "json": ("structured.reader", "read_json"),
    "yaml": ("structured.reader", "read_yaml"),
    "toml": ("structured.reader", "read_toml"),
    "talend": ("talend.reader", "read"),
    "kettle": ("kettle", "read"),
    "jndi": ("jndi", "read"),
    "hop": ("hop", "read"),
    "csv": ("spreadsheets", "read"),
    "xlsx": ("spreadsheets", "read"),
    "jdbc": ("jdbc", "read"),
}


def read(kind: str, source: Path | str, options: ReadOptions) -> Found:
    module, function = _READERS[kind]
    found: Found = getattr(import_module(f"{__package__}.{module}"), function)(source, options)
    return found
