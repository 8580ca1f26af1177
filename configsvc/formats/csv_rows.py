"""Split CSV text into rows of cells. The caller decides what the columns mean."""

import csv
import io
import re
from collections.abc import Callable
from typing import NamedTuple

from configsvc.model import limits
from configsvc.model.problems import BadValue, Problem

DELIMITERS = (",", ";", "\t", "|")
BROKEN_QUOTES = Problem(
    "bad-line",
    "The row's quoting is not valid CSV.",
    "Close the quotes right before the separator, and double a quote inside them.",
)

_ERROR = re.compile(
    r"#(N/A|NV|N/D|(NAME|NOM|¿NOMBRE)\?|¡?(REF|VALUE|DIV/0|NUM|NULL|SPILL|BEZUG|WERT|ZAHL|VALEUR|NOMBRE|VALOR)!)|Err:5\d\d"
)
_ROUNDED = re.compile(r"-?[1-9][.,]\d{4,14}E\+0?(1[1-9]|[2-9]\d)")
# Matches Excel's `sep=` line, and the `#TYPE` line that Windows PowerShell's Export-Csv writes first.
_FIRST_LINE = re.compile(r'\s*(?:"?(?i:sep)=(.)"?|#TYPE \S+)[,;\t| ]*$', re.MULTILINE)


class Row(NamedTuple):
    line: int
    cells: list[str]
    faults: dict[int, str]
    """The reason why a cell's text cannot be trusted, keyed by column."""
    struck: frozenset[int] = frozenset()
    """The columns whose text is struck through."""
    is_hidden: bool = False


def strip_separator_line(text: str, separator: str | None) -> tuple[str, str | None]:
    """Remove a leading `sep=` or `#TYPE` line. Return the text, and the separator that the user or that line gives."""
    if first := _FIRST_LINE.match(text):
        separator = separator or first[1]
        text = "\n" * first[0].count("\n") + text[first.end() :]
    if separator and (len(separator) > 1 or separator in '"\n\r'):
        raise BadValue(
            "bad-separator", "A CSV separator must be one character, and not a quote.", "Correct the separator."
        )
    return text, separator


def split(text: str, delimiter: str, padded: bool = False, strict: bool = True) -> tuple[list[Row], list[int]]:
    """Return the non-empty rows, and the numbers of the lines that could not be split."""
    # The csv module's limit for a cell is below ours for a value, and can only be set for the whole process.
    csv.field_size_limit(max(csv.field_size_limit(), limits.DOCUMENT_BYTES))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=padded, strict=strict)
    rows: list[Row] = []
    broken_lines: list[int] = []
    while True:
        line = reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return rows, broken_lines
        except csv.Error:
            broken_lines.append(line)
        else:
            if "".join(cells).strip():
                faults = {column: fault for column, cell in enumerate(cells) if cell and (fault := _fault(cell))}
                rows.append(Row(line, [cell and _unwrap(cell) for cell in cells], faults))


def rows_with_header(text: str, separator: str | None, header: Callable[[list[Row]], Row | None]) -> list[Row]:
    """Split the text with the delimiter that gives the most headings. `header` finds the header among rows."""

    def headings(delimiter: str) -> list[str]:
        row = header(split(text, delimiter, strict=False)[0])
        return [cell for cell in row.cells if cell.strip()] if row else []

    text, separator = strip_separator_line(text, separator)
    found = {one: headings(one) for one in separator or DELIMITERS}
    delimiter = max(found, key=lambda one: len(found[one]))
    padded = len(found[delimiter]) > 1 and all(heading.startswith(" ") for heading in found[delimiter][1:])
    rows, broken_lines = split(text, delimiter, padded)
    if broken_lines:
        raise BadValue("bad-line", f"The quoting in line {broken_lines[0]} is not valid CSV.", BROKEN_QUOTES.hint)
    return rows


def _unwrap(cell: str) -> str:
    """Unwrap a cell such as `="007"`, which is how a spreadsheet keeps leading zeros."""
    return cell[2:-1] if cell.startswith('="') and cell.find('"', 2) == len(cell) - 1 else cell


def _fault(cell: str) -> str | None:
    if _ERROR.fullmatch(cell):
        return "is a formula error"
    return "is a long number that a spreadsheet has rounded" if _ROUNDED.fullmatch(cell) else None
