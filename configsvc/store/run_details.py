"""Limit what is recorded of a run: no passwords, and no more than fits.

A runner leaves these out itself. They are checked again before a report is sent or stored, since any HTTP client can
report a run. What cannot be recorded is marked as omitted, so that the run itself is never refused for it.
"""

import json
from decimal import Decimal

from configsvc.model import limits
from configsvc.model.access import token_in
from configsvc.model.data import Data
from configsvc.model.numbers import exact
from configsvc.model.passwords import holds_password, is_password_name, masked_text
from configsvc.model.problems import BadValue
from configsvc.model.runs import (
    FOLDER_VARIABLES,
    MAX_VALUE_BYTES,
    PASSWORD,
    TOO_LARGE,
    Input,
    Result,
    RunDetails,
    RunReport,
)
from configsvc.resolve.plan_json import data_to_json
from configsvc.store import wire

DETAILS_BYTES = 512 * limits.KIB
HOST_LENGTH = 255
NAME_LENGTH = 4096


def recordable(report: RunReport, max_bytes: int = DETAILS_BYTES) -> RunReport:
    """Return the part of a report that may be recorded, with at most `max_bytes` of details."""
    return report._replace(
        host=_text(report.host, HOST_LENGTH) if report.host else None,
        details=report.details and _recordable_details(report.details, max_bytes),
    )


def _recordable_details(details: RunDetails, max_bytes: int) -> RunDetails | None:
    """Keep the smallest inputs, and then the first results. Return None if not even the inputs' names fit."""
    delivery = details.delivery
    delivery = delivery._replace(
        prefix=_text(delivery.prefix),
        mounts=tuple(map(_text, delivery.mounts)),
        mount_dir_var=_text(delivery.mount_dir_var),
    )
    details = details._replace(delivery=delivery)
    inputs = list(map(_recordable_input, details.inputs))
    room = max_bytes - _size(details._replace(inputs=inputs, results=()))
    for at in sorted(range(len(inputs)), key=lambda at: -_size(inputs[at])) if room < 0 else ():
        smaller = inputs[at]._replace(value=None, omitted=TOO_LARGE)
        if room < 0 and (saved := _size(inputs[at]) - _size(smaller)) > 0 and not inputs[at].omitted:
            inputs[at], room = smaller, room + saved
    if room < 0:
        return None
    results = []
    for result in map(_recordable_result, details.results):
        room -= _size(result) + len(", ")
        if room < 0:
            break
        results.append(result)
    more = details.more_results + len(details.results) - len(results)
    return details._replace(inputs=tuple(inputs), results=tuple(results), more_results=more)


def _recordable_input(given: Input) -> Input:
    omitted = given.omitted or _omission(given.name, given.value)
    return given._replace(
        name=_text(given.name),
        value=None if omitted else given.value,
        omitted=omitted,
        version=_text(given.version) if isinstance(given.version, str) else given.version,
        file=given.file and _text(given.file),
    )


def _recordable_result(result: Result) -> Result:
    omitted = dict.fromkeys([*result.omitted, *(name for name, data in result.values.items() if _omission(name, data))])
    values = {_text(name): data for name, data in result.values.items() if name not in omitted}
    return Result(values, tuple(map(_text, omitted)))


def _omission(name: str, data: Data) -> str | None:
    """Return the reason for which a value may not be recorded, if there is one."""
    if data is None or isinstance(data, bool):
        return None
    if not is_within_limits(data) or len(text := json.dumps(data_to_json(data))) > MAX_VALUE_BYTES:
        return TOO_LARGE
    is_named_so = is_password_name(name) and name not in (f"env:{variable}" for variable in FOLDER_VARIABLES)
    return PASSWORD if is_named_so or holds_password(data) or token_in(text) else None


def is_within_limits(data: Data, depth: int = 0) -> bool:
    """Return whether a variable could hold the data. A decimal with a large exponent would fill memory when written."""
    if isinstance(data, list | dict):
        items = data.values() if isinstance(data, dict) else data
        has_names = isinstance(data, list) or all(isinstance(key, str) for key in data)
        return has_names and depth < limits.NESTING and all(is_within_limits(item, depth + 1) for item in items)
    if isinstance(data, int | Decimal) and not isinstance(data, bool):
        try:
            exact(str(data))
        except (BadValue, ValueError):
            return False
    return True


def _text(text: str, length: int = NAME_LENGTH) -> str:
    """Return a name or a path as valid Unicode, without the password that a URL may have."""
    return masked_text(text.encode(errors="replace").decode())[:length]


def _size(record: RunDetails | Input | Result) -> int:
    return len(wire.to_text(record))
