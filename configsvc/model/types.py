"""Convert a value to the type that its variable declares. No other module converts values."""

import re
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from configsvc.model import limits
from configsvc.model.data import Data, as_text, from_json
from configsvc.model.dates import read_datetime
from configsvc.model.numbers import read_decimal, read_int
from configsvc.model.problems import AMBIGUOUS_LIST, BadValue, Problem
from configsvc.model.variables import Variable

TLS_MODES = ("disable", "prefer", "require", "verify-ca", "verify-full")
BOOLEANS = {
    **dict.fromkeys(("true", "yes", "on", "y", "1"), True),
    **dict.fromkeys(("false", "no", "off", "n", "0"), False),
}
TEXT_TYPES = ("string", "url", "path")
ORDERED_TYPES = ("int", "decimal", "port", "date", "datetime")


def typed(data: Data, variable: Variable) -> Data:
    """Parse text as the variable's type, or check data that already has a type, as from JSON. Raises BadValue."""
    if data is None:
        return None
    _check_size(data)
    if variable.type == "json":
        return _json(data)
    kind = TYPES[variable.type]
    result = kind.read(data, variable)
    if result is None:
        in_format = f" in the format {variable.format}" if variable.format else ""
        raise BadValue("wrong-type", f"Expected {kind.expected}{in_format}.", "Correct the value, or change its type.")
    return result


def _check_size(data: Data) -> None:
    try:
        size = len(as_text(data).encode())
    except UnicodeEncodeError:
        raise BadValue("wrong-type", "The value is not valid Unicode text.", "Give it in UTF-8.") from None
    if size > limits.VALUE_BYTES:
        raise limits.too_large("The value", limits.VALUE_BYTES)


def _json(data: Data, _variable: Variable | None = None) -> Data:
    if not isinstance(data, str):
        return data
    parsed = from_json(data)
    _check_size(parsed)
    return parsed


def _string(data: Data, _variable: Variable) -> Data:
    return as_text(data)


def _int(data: Data, variable: Variable) -> int | None:
    if isinstance(data, str):
        return read_int(data.strip(), variable.thousands)
    if isinstance(data, int | Decimal) and not isinstance(data, bool) and data == int(data):
        return int(data)
    return None


def _port(data: Data, variable: Variable) -> Data:
    number = _int(data, variable)
    return number if number is not None and 1 <= number <= 65535 else None


def _decimal(data: Data, variable: Variable) -> Data:
    if isinstance(data, str):
        return read_decimal(data.strip(), variable.thousands)
    return Decimal(data) if isinstance(data, int | Decimal) and not isinstance(data, bool) else None


def _bool(data: Data, _variable: Variable) -> Data:
    return BOOLEANS.get(as_text(data).strip().lower())


def _datetime(data: Data, variable: Variable) -> datetime | None:
    if isinstance(data, datetime):
        return data
    if isinstance(data, date):
        return datetime.combine(data, time())
    return read_datetime(as_text(data).strip(), variable.format)


def _date(data: Data, variable: Variable) -> Data:
    moment = _datetime(data, variable)
    # A computed datetime is truncated to its day. In text, a time of day means that something else was meant.
    return moment.date() if moment and (isinstance(data, date) or moment.time() == time()) else None


def _url(data: Data, _variable: Variable) -> Data:
    # JDBC URLs may have spaces in their properties, so only the part before those must be a valid URL.
    shape = r"[A-Za-z][A-Za-z0-9+.-]+:(?!\d+(/|$))/*[^\s;?/][^\s;?]*([;?][^\x00-\x1f]*)?"
    descriptor = r"(?i:jdbc:oracle:\w+):[^\s(]*@\s*\([^\x00-\x08\x0b\x0c\x0e-\x1f]*\)\s*"
    return data if isinstance(data, str) and re.fullmatch(f"{shape}|{descriptor}", data) else None


def _path(data: Data, _variable: Variable) -> Data:
    return data if isinstance(data, str) and data and not re.search(r"[\x00-\x1f]", data) else None


def _list(data: Data, variable: Variable) -> Data:
    if isinstance(data, str):
        text = data.strip()
        data = from_json(text) if text.startswith("[") else [*list_items(text, variable)]
    if not isinstance(data, list):
        return None
    if variable.items == "json":
        _check_size(data)
        return data
    kind = TYPES[variable.items]
    items = [None if item is None or isinstance(item, list | dict) else kind.read(item, variable) for item in data]
    if None in items:
        position = items.index(None) + 1
        raise BadValue("wrong-type", f"Expected {kind.expected} as item {position}.", "Correct it, or change `items`.")
    _check_size(items)
    return items


def list_items(text: str, variable: Variable) -> list[str]:
    """Split a list that is written as text, with commas between its items or with one item on each line."""
    ambiguous = {"int": r"\d,\d{3}(?!\d)", "decimal": r"\d,\d"}.get(variable.items, r'(^|,)\s*"')
    if re.search(ambiguous, text):
        hint = 'Put a space after each comma between items, or write a JSON array such as ["a,b", "c"].'
        raise BadValue(AMBIGUOUS_LIST, "A comma could separate items, or be part of one.", hint)
    if problem := unclear_lines(text, variable):
        raise BadValue.of(problem)
    return _by_lines(text) or [item.strip() for item in text.split(",") if text]


def unclear_lines(text: str, variable: Variable) -> Problem | None:
    """Return a problem if it is ambiguous whether each line of a list is one item."""
    if variable.type != "list" or text.lstrip().startswith("[") or not (items := _by_lines(text)):
        return None
    # Lines that start with dashes look like YAML, which gives a meaning to quotes, brackets and comments.
    unclear = r"""^["'\[{]| #""" if _has_dashes(_lines(text)) else r'^"|,'
    if variable.items != "json" and not any(re.search(unclear, item) for item in items):
        return None
    hint = 'Write a JSON array such as ["a,b", "c"].'
    return Problem(AMBIGUOUS_LIST, "It is not clear whether each line is one item, exactly as it is written.", hint)


def _by_lines(text: str) -> list[str]:
    """Return the item on each line, or nothing if the text is one line or has a comma at each line break."""
    lines = _lines(text)
    if len(lines) > 1 and _has_dashes(lines):
        return [line[2:].lstrip() for line in lines]
    if all(above.endswith(",") or below.startswith(",") for above, below in pairwise(lines)):
        return []
    return [line.removesuffix(",").rstrip() for line in lines]


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


def _has_dashes(lines: list[str]) -> bool:
    return all(line.startswith("- ") for line in lines)


class Type(NamedTuple):
    read: Callable[[Data, Variable], Data]
    """Returns None for data that is not of this type."""
    expected: str


TYPES = {
    "string": Type(_string, "text"),
    "int": Type(_int, "a whole number (int)"),
    "decimal": Type(_decimal, "a decimal number"),
    "bool": Type(_bool, "a bool: true/false, yes/no, on/off, y/n or 1/0"),
    "date": Type(_date, "a date"),
    "datetime": Type(_datetime, "a date and time"),
    "port": Type(_port, "a port from 1 to 65535"),
    "url": Type(_url, "a URL with its scheme and no spaces, such as https://example.com"),
    "path": Type(_path, "a path: not empty, and without control characters"),
    "list": Type(_list, "a list"),
    "json": Type(_json, "JSON"),
}
