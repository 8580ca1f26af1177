"""Which type a text can have without changing on its way out."""

import re

from configsvc.model.data import as_text
from configsvc.model.problems import BadValue
from configsvc.model.types import typed
from configsvc.model.variables import Variable


def inferred_type(name: str, text: str) -> str:
    """A type only where every format gives the same text back, JSON readers with their doubles included."""
    if text in ("true", "false"):
        return "bool"
    if re.fullmatch("0|-?[1-9][0-9]{0,14}", text):
        return "port" if re.search(r"(^|[_.-])(port|PORT)$|Port$", name) and 0 < int(text) < 65536 else "int"
    if re.fullmatch(r"-?[0-9]{1,8}\.[0-9]{0,6}[1-9]", text) and repr(float(text)) == text:
        return "decimal"
    return "string"


def exported(text: str, variable: Variable) -> str | None:
    """What a runner gets for this text. None if the variable's type refuses it."""
    try:
        return as_text(typed(text, variable))
    except BadValue:
        return None
