"""The data types that a value can have, and their conversion to and from text and JSON."""

import json
from datetime import date
from decimal import Decimal
from typing import NoReturn, TypeAlias

from configsvc.model import limits
from configsvc.model.numbers import exact
from configsvc.model.problems import BadValue
from configsvc.model.text import CURLY_QUOTES, INVISIBLE

Data: TypeAlias = str | bool | int | Decimal | date | list["Data"] | dict[str, "Data"] | None
"""`date` includes `datetime`. There are no floats: a number keeps its digits."""

_encode = json.JSONEncoder(ensure_ascii=False).encode


def as_text(data: Data) -> str:
    """Convert data to text: a string is unchanged, a date becomes ISO 8601, and everything else becomes JSON."""
    if isinstance(data, str):
        return data
    if isinstance(data, date):
        return data.isoformat()
    return as_json(data)


def as_json(data: Data) -> str:
    """Write compact JSON. The standard encoder cannot preserve a decimal's digits."""
    if isinstance(data, str):
        return _encode(data)
    if isinstance(data, int):
        return "true" if data is True else "false" if data is False else f"{data:d}"
    if isinstance(data, Decimal):
        return format(data, "f")
    if isinstance(data, list):
        return f"[{','.join(map(as_json, data))}]"
    if isinstance(data, dict):
        return "{" + ",".join([f"{as_json(key)}:{as_json(item)}" for key, item in data.items()]) + "}"
    return _encode(data.isoformat() if isinstance(data, date) else data)


def from_json(text: str | bytes) -> Data:
    """Parse strict JSON within the limits. NaN and duplicate keys are refused, and numbers keep their digits."""
    try:
        data: Data = json.loads(
            text,
            parse_float=exact,
            parse_int=lambda digits: int(exact(digits)),
            parse_constant=_not_a_number,
            object_pairs_hook=_without_duplicates,
        )
    except json.JSONDecodeError as failure:
        where = f"line {failure.lineno}, column {failure.colno}"
        raise BadValue("bad-json", f"Expected JSON, but it breaks at {where}.", _json_hint(failure)) from None
    except UnicodeDecodeError:
        raise BadValue("bad-json", "Expected JSON, but it is not UTF-8.", "Save it as UTF-8.") from None
    except RecursionError:
        raise limits.too_deep() from None
    _check_depth(data, 0)
    return data


def _json_hint(failure: json.JSONDecodeError) -> str:
    found = failure.doc[failure.pos : failure.pos + 1]
    if found and found in CURLY_QUOTES + INVISIBLE:
        return "That is a curly quote or an invisible character, as pasted text has: type a plain one."
    return "Correct the JSON there. It takes no comments, no comma after the last item, and \\\\ for a backslash."


def _not_a_number(_name: str) -> NoReturn:
    raise BadValue("bad-json", "JSON has no NaN or Infinity.", "Use a number, a string or null.")


def _without_duplicates(pairs: list[tuple[str, Data]]) -> Data:
    members = dict(pairs)
    if len(members) != len(pairs):
        raise BadValue("duplicate-key", "The JSON gives a key twice.", "Keep one of them.")
    return members


def _check_depth(data: Data, depth: int) -> None:
    if isinstance(data, list | dict):
        if depth >= limits.NESTING:
            raise limits.too_deep()
        for item in data.values() if isinstance(data, dict) else data:
            _check_depth(item, depth + 1)


def texts_in(data: Data) -> list[str]:
    """Return the data as text, followed by each string inside a list or an object."""
    if isinstance(data, list | dict):
        inner = [i for i in (data.values() if isinstance(data, dict) else data) if isinstance(i, str | list | dict)]
        return [as_text(data), *(text for item in inner for text in texts_in(item))] if data else []
    return [] if data is None or data == "" else [as_text(data)]
