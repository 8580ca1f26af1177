"""Write a Hop environment file in printable ASCII, with values escaped for Hop's variable substitution."""

import json
from functools import partial

from configsvc.formats.kettle_hop_substitution import engine_name, engine_text
from configsvc.formats.writing import Writer
from configsvc.model.data import Data


def writer(raw: bool = False) -> Writer:
    return Writer(_entry, engine_name, _document, data=partial(engine_text, "hop", raw=raw))


def _entry(name: str, data: Data) -> str:
    return "\n  " + json.dumps({"name": name, "value": data, "description": ""})


def _document(entries: list[str]) -> str:
    return '{"variables": [' + ",".join(entries) + "\n]}\n"
