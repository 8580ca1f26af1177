"""Write a built Talend job's `contexts/<Env>.properties`, escaped as Studio does it.

This file is the job's only source of values, so a name that is missing from it is null.
"""

import re

from configsvc.formats.properties import escape
from configsvc.formats.talend.values import java_name, java_text
from configsvc.formats.writing import Writer
from configsvc.model.data import Data
from configsvc.model.problems import BadValue
from configsvc.model.values import Value

_ESCAPED = re.compile(r"[^ -~]|[\\=:#!]|\A ")
_ENTRY = re.compile(r"^[ \t]*([A-Za-z_]\w*)[ \t]*[=:]", re.MULTILINE)


def writer() -> Writer:
    return Writer(_entry, java_name, data=_data)


def _data(value: Value) -> Data:
    if value.secret and value.reveal() == "":
        message = "It is an empty secret, and a job reads an empty Password in this file as null."
        raise BadValue("unwritable-value", message, "Leave it null, or start the job with `ctx run --as talend`.")
    return value.reveal()


def _entry(name: str, data: Data) -> str:
    return f"{name}={_ESCAPED.sub(escape, java_text('talend-properties', data))}\n"


def names_in(text: str) -> set[str]:
    """Return the variable names in such a file."""
    return set(_ENTRY.findall(re.sub(r"\\(\r\n?|\n)|\\.", "", text)))
