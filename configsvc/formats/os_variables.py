"""Names and values as OS variables: the rules that hold whoever sets them."""

import re

from configsvc.model.data import Data, as_text
from configsvc.model.problems import BadValue


def os_name(name: str) -> str:
    """The name with `_` for `.` and `-`, if every shell can then spell it."""
    spelled = re.sub(r"[.-]", "_", name)
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", spelled):
        raise BadValue(
            "unwritable-name",
            f'"{spelled}" cannot name an OS variable: that takes ASCII letters, digits and _, and no digit first.',
            "Rename the variable or change --prefix, or use the json format.",
        )
    return spelled


def os_text(data: Data) -> str:
    text = as_text(data)
    if "\0" in text:
        raise BadValue("unwritable-value", "An OS variable cannot hold a NUL character.", "Use the json format.")
    return text
