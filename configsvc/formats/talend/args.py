"""Write a built Talend job's `--context_param` arguments as a JSON array, to be passed on without a shell.

Jobs built by Talend 6.1 or later unescape their arguments, so backslashes are doubled.
"""

import json
import re
import sys
from collections.abc import Collection
from functools import partial

from configsvc.formats.talend.values import NULL_MARKER, java_name, java_text
from configsvc.formats.writing import Writer, cannot_carry
from configsvc.model.data import Data
from configsvc.model.problems import BadValue
from configsvc.model.values import Value

_FORMAT, _INSTEAD = "talend-args", "the talend-properties format"
_NULL_WHEN_EMPTY = ("int", "port", "decimal", "date", "datetime")
_LONGEST_ARGUMENT = 128 * 1024 - 1
_READ_BY_CMD = re.compile(r'[\r\n"%^&|<>!]')


def writer(allow: Collection[str] = ()) -> Writer:
    return Writer(_entry, java_name, _document, omits_null=False, data=partial(_data, allow))


def _data(allow: Collection[str], value: Value) -> Data:
    data = value.reveal()
    if value.secret and data not in (None, "", value.masked().reveal()) and "secrets" not in allow:
        message = "It is a secret, and every user of a machine can see a process's arguments."
        raise BadValue("secret-in-arguments", message, f"Use {_INSTEAD}, or give --allow secrets, with --reveal or -o.")
    if data is None and value.variable.type in _NULL_WHEN_EMPTY:
        return ""
    if data is None and "null" not in allow:
        message = f"Null would be passed as {NULL_MARKER}, which jobs built before a late 7.3.1 read as text."
        raise BadValue("unwritable-value", message, f"Use {_INSTEAD}, or give --allow null.")
    return data


def _entry(name: str, data: Data) -> str:
    text = NULL_MARKER if data is None else java_text(_FORMAT, data)
    # A job does not unescape from left to right, so escaping anything else would break some values.
    argument = name + "=" + text.replace("\\", "\\\\")
    if "\0" in text or len(argument.encode()) > _LONGEST_ARGUMENT:
        raise cannot_carry(_FORMAT, "a NUL character, or an argument of 128 KiB or more", _INSTEAD)
    if sys.platform == "win32" and _READ_BY_CMD.search(text):
        raise cannot_carry(_FORMAT, 'a line break or any of " % ^ & | < > ! through a .bat launcher', _INSTEAD)
    return f'\n  "--context_param", {json.dumps(argument)}'


def _document(entries: list[str]) -> str:
    return f"[{','.join(entries)}\n]\n"
