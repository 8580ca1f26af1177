"""Check a value that is, or is to be, kept as a job's state."""

from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal

from configsvc.model import limits
from configsvc.model.constraints import accepted, with_value
from configsvc.model.data import Data, as_json, as_text
from configsvc.model.passwords import holds_password
from configsvc.model.problems import BadValue
from configsvc.model.types import TEXT_TYPES
from configsvc.model.variables import Variable

STATE_BYTES = 64 * limits.KIB


def storable(data: Data, variable: Variable | None, is_text: bool = False) -> Data:
    """Return a value in its variable's type, or raise BadValue if it may not be kept.

    Without a variable, only the checks that need no schema are made.
    """
    value = data if variable is None else state_value(data, variable, is_text)
    try:
        size = len(as_text(value).encode())
    except UnicodeEncodeError:
        raise BadValue("wrong-type", "The value is not valid Unicode text.", "Give it in UTF-8.") from None
    if size > STATE_BYTES:
        raise limits.too_large("The value of a state variable", STATE_BYTES)
    if holds_password(value):
        hint = "State is stored in the clear. Keep the password in a secret variable."
        raise BadValue("password-in-state", "The value contains what looks like a password.", hint)
    return value


def state_value(data: Data, variable: Variable, is_text: bool = False) -> Data:
    """Return what a job gets for a stored value, or for text that someone typed. Raises BadValue."""
    if variable.type == "json" and isinstance(data, str) and not is_text:
        data = as_json(data)
    if variable.type == "date" and isinstance(data, datetime) and data.time() != time():
        data = as_text(data)  # So that it is refused, where a computed value would be truncated to its day.
    if data == "" and not variable.required and variable.type not in TEXT_TYPES:
        return None
    try:
        value = accepted(data, variable)
    except BadValue as failure:
        raise with_value(failure, data) from None
    if value is None and variable.required:
        raise BadValue("missing-value", "It is required, but it is null.", "Give it a value.")
    return value


def text_to_set(value: Data, variable: Variable) -> str:
    """Return text that `ctx state set` reads as this value. A `format` or `thousands` may misread the usual text."""
    usual = as_json(value) if variable.type == "json" else "" if value is None else as_text(value)
    with suppress(BadValue):
        if state_value(usual, variable, is_text=True) == value:
            return usual
    return as_text(_in_own_notation(value, variable))


def _in_own_notation(value: Data, variable: Variable) -> Data:
    if isinstance(value, list):
        return [_in_own_notation(item, variable) for item in value]
    if isinstance(value, date) and variable.format:
        return value.strftime(variable.format)
    return as_text(value).replace(".", ",") if isinstance(value, Decimal) and variable.thousands == "." else value
