"""Choose a variable's type, so that each of its texts comes out as it went in."""

import re
from collections.abc import Iterable

from configsvc.importers.writer.incoming import Cell, Column
from configsvc.model.data import as_text
from configsvc.model.dates import usable_pattern
from configsvc.model.problems import BadValue
from configsvc.model.types import TEXT_TYPES, TYPES, typed
from configsvc.model.variables import Variable

# Which type a text can have without changing on its way out.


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


_DATES = ("date", "datetime")


def chosen(column: Column) -> Variable:
    """The source's type if every value fits it, else string. Where the source has none, what the values allow."""
    found, cells = column.found, column.cells
    kind = found.type
    if kind is None and not column.secret:
        kinds = {inferred_type(found.name, cell.text) for cell in cells if cell.text is not None}
        kind = min(kinds) if len(kinds) == 1 or kinds == {"int", "port"} else None
    spelling = found.format if kind in _DATES and found.format and usable_pattern(found.format) else None
    variable = Variable(column.key, type=kind if kind in TYPES else "string", format=spelling)
    return variable if fits(cells, variable, found.type is not None) else Variable(column.key)


def fits(cells: Iterable[Cell], variable: Variable, empty_is_null: bool) -> bool:
    if variable.type == "string":
        return True
    for text, is_template in {(cell.text, cell.value.is_template) for cell in cells}:
        if text is None or (not text and empty_is_null and variable.type not in TEXT_TYPES):
            continue
        result = None if is_template else exported(text, variable)
        if result != text and not (result and variable.type in _DATES):
            return False
    return True


def empty_to_null(column: Column) -> None:
    def cell(old: Cell) -> Cell:
        return old._replace(text=None) if old.text == "" else old

    column.default = column.default and cell(column.default)
    column.values = {environment: cell(old) for environment, old in column.values.items()}
    column.overrides = {place: cell(old) for place, old in column.overrides.items()}
