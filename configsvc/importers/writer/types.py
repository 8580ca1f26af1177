"""Choose a type for each imported variable, such that every value is exported exactly as it was imported."""

import re
from collections.abc import Iterable

from configsvc.importers.writer.incoming import Cell, Column
from configsvc.model.data import as_text
from configsvc.model.dates import usable_pattern
from configsvc.model.problems import BadValue
from configsvc.model.types import TEXT_TYPES, TYPES, typed
from configsvc.model.variables import Variable

_DATES = ("date", "datetime")


def choose_type(column: Column) -> Variable:
    """Use the source's type if every value fits it, and otherwise string. If the source has none, infer one."""
    found, cells = column.found, column.cells
    kind = found.type
    if kind is None and not column.secret:
        kinds = {_infer_type(found.name, cell.text) for cell in cells if cell.text is not None}
        kind = min(kinds) if len(kinds) == 1 or kinds == {"int", "port"} else None
    date_pattern = found.format if kind in _DATES and found.format and usable_pattern(found.format) else None
    variable = Variable(column.key, type=kind if kind in TYPES else "string", format=date_pattern)
    return variable if fits(cells, variable, found.type is not None) else Variable(column.key)


def _infer_type(name: str, text: str) -> str:
    """Infer a type only if every format returns the same text, including JSON readers that use doubles."""
    if text in ("true", "false"):
        return "bool"
    if re.fullmatch("0|-?[1-9][0-9]{0,14}", text):
        return "port" if re.search(r"(^|[_.-])(port|PORT)$|Port$", name) and 0 < int(text) < 65536 else "int"
    if re.fullmatch(r"-?[0-9]{1,8}\.[0-9]{0,6}[1-9]", text) and repr(float(text)) == text:
        return "decimal"
    return "string"


def fits(cells: Iterable[Cell], variable: Variable, empty_is_null: bool) -> bool:
    """Return whether the variable's type keeps every value unchanged. Dates only need to be valid."""
    if variable.type == "string":
        return True
    for text, is_template in {(cell.text, cell.value.is_template) for cell in cells}:
        if text is None or (not text and empty_is_null and variable.type not in TEXT_TYPES):
            continue
        result = None if is_template else exported(text, variable)
        if result != text and not (result and variable.type in _DATES):
            return False
    return True


def exported(text: str, variable: Variable) -> str | None:
    """Return the text that a runner would get, or None if the variable's type rejects it."""
    try:
        return as_text(typed(text, variable))
    except BadValue:
        return None


def empty_to_null(column: Column) -> None:
    """Replace the variable's empty values with null."""

    def cell(old: Cell) -> Cell:
        return old._replace(text=None) if old.text == "" else old

    column.default = column.default and cell(column.default)
    column.values = {environment: cell(old) for environment, old in column.values.items()}
    column.overrides = {place: cell(old) for place, old in column.overrides.items()}
