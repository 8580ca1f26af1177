"""The lines of a Talend job's implicit load that the job reads in one way and a person means in another.

Taking either side could change what a migrated job does, so each is refused until it is written plainly.
"""

import re
from collections.abc import Iterable, Iterator, Mapping

from configsvc.formats.loading import text_of
from configsvc.formats.talend_values import JAVA_DECIMAL
from configsvc.model.definitions import Assignment
from configsvc.model.problems import BadValue, Problem
from configsvc.model.schemas import Load
from configsvc.model.types import typed
from configsvc.model.variables import Variable

_JAVA_NUMBERS = {**dict.fromkeys(("int", "port"), r"[+-]?[0-9]+"), "decimal": JAVA_DECIMAL}


def differences(
    content: bytes, load: Load, assignments: Iterable[Assignment], variables: Mapping[str, Variable]
) -> Iterator[Problem]:
    lines = text_of(content, code_page=load.encoding).split("\n")
    padding = re.compile(rf"\s+{re.escape(load.separator) if load.separator else '[;=]'}\s")
    for name, value, origin in assignments:
        if variable := variables.get(name):
            is_padded = padding.match(lines[(origin.line or 1) - 1].partition(name)[2]) is not None
            if found := _difference(str(value.reveal()), variable, is_padded):
                yield Problem("read-otherwise", *found, origin.file, origin.line, variable=variable.key)


def _difference(text: str, variable: Variable, is_padded: bool) -> tuple[str, str] | None:
    """A message and a hint."""
    if is_padded:
        return "A Talend job takes the space after the separator as part of the value.", "Remove the spaces."
    if not text and variable.type in (*_JAVA_NUMBERS, "date", "datetime"):
        return "A Talend job ignores an empty number or date, and keeps its old value.", "Remove the line, or fill it."
    try:
        ours = typed(text, variable) if text else None
    except BadValue:
        return None  # Evaluation refuses it.
    if variable.type == "bool" and ours is not (text.lower() == "true"):
        return "A Talend job reads this Boolean as false.", "Write true or false."
    if variable.type in _JAVA_NUMBERS and not re.fullmatch(_JAVA_NUMBERS[variable.type], text):
        return "A Talend job cannot read this number, and keeps its old value.", "Write it bare, as in 1234."
    return None
