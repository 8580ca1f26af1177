"""The rows of `ctx run --each`: a header of variables' names, then one start of the job for each row.

No problem quotes a cell, since it may be a secret.
"""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from configsvc.importers import sheet_cells
from configsvc.model import limits
from configsvc.model.problems import BadValue, Problem, Refusal

STANDARD_INPUT = Path("-")

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ROWS_BEFORE_A_HEADER = 20
_NO_SEPARATOR = "\x1f"
"""A spreadsheet quotes only its own separator, which a file of one column does not show."""


class Rows(NamedTuple):
    header_line: int
    names: list[str]
    rows: list[tuple[int, list[str]]]
    """Each one's line, and a cell for each name."""
    problems: list[Problem]
    """Of the rows that are left out for their shape."""


def read_rows(file: Path, is_variable: Callable[[str], bool]) -> Rows:
    """The header is the first row that names a variable."""
    try:
        found = _cells(file, is_variable)
    except OSError as failure:
        message = f"The rows cannot be read: {failure.strerror}."
        raise Refusal(Problem("unreadable", message, "Check --each.", str(file))) from None
    except BadValue as failure:
        raise Refusal(failure.problem._replace(file=str(file))) from None
    header = _header(found, is_variable)
    if header is None:
        hint = "Start it with a row of names, spelled as in the job's schema: EMP_ID;EMP_NAME."
        raise Refusal(Problem("no-header", "No row near the top names a variable of this context.", hint, str(file)))
    if wide := next((row for row in found if row.line < header.line and _width(row) >= _width(header)), None):
        message = f"The row is as wide as line {header.line}, the first that names a variable, so it may be no title."
        hint = (
            "If it is the header, spell its names as in the job's schema. Else move it below the header, or delete it."
        )
        raise Refusal(Problem("doubtful-row", message, hint, str(file), wide.line))
    columns = {column: cell.strip() for column, cell in enumerate(header.cells) if cell.strip()}
    is_padded = all(cell.startswith(" ") or cell.endswith(" ") for cell in header.cells[1:] or [""])
    problems: list[Problem] = []
    rows = []
    for row in (row for row in found if row.line > header.line):
        line, cells, before = row.line, row.cells, len(problems)
        if len(columns) > 1 and cells == header.cells:
            continue  # A report repeats its header on each page.
        if any(cell.strip() for column, cell in enumerate(cells) if column not in columns):
            hint = "Quote a value that holds the separator, and give each column a name."
            problems.append(Problem("bad-line", "The row has a cell under no name.", hint, str(file), line))
        if len(cells) <= max(columns):
            hint = "Give it a cell for each name, or delete it if it is a note."
            problems.append(Problem("bad-line", "The row has fewer cells than the header.", hint, str(file), line))
        if row.is_hidden or row.struck:
            message = "The row is hidden or struck through, so it may not be meant to run."
            problems.append(Problem("doubtful-row", message, "Delete it, or show it plainly.", str(file), line))
        for column, fault in row.faults.items():
            message = f"The cell in column {column + 1} {fault}."
            problems.append(Problem("bad-cell", message, "Write its value as text.", str(file), line))
        if len(problems) == before:
            rows.append((line, [cells[column].strip(" ") if is_padded else cells[column] for column in columns]))
    return Rows(header.line, list(columns.values()), rows, problems)


def _width(row: sheet_cells.Row) -> int:
    return max((column for column, cell in enumerate(row.cells, 1) if cell.strip()), default=0)


def _cells(file: Path, is_variable: Callable[[str], bool]) -> list[sheet_cells.Row]:
    with nullcontext(sys.stdin.buffer) if file == STANDARD_INPUT else file.open("rb") as stream:
        content = stream.read(sheet_cells.MAX_BYTES + 1)
    if not content.startswith(_WORKBOOKS):
        rows = sheet_cells.csv_sheet(content, None, lambda some: _headings(some, is_variable))
        header = _header(rows, is_variable)
        is_one_column = header is not None and len(header.cells) == 1
        return sheet_cells.csv_sheet(content, _NO_SEPARATOR, lambda _: ["", ""]) if is_one_column else rows
    if len(content) > sheet_cells.MAX_BYTES:
        raise limits.too_large("The workbook", sheet_cells.MAX_BYTES)
    sheets, hidden = sheet_cells.workbook_sheets(content)
    filled = {name: rows for name, rows in sheets.items() if rows and name not in hidden}
    if len(filled) > 1:
        raise BadValue(
            "ambiguous-sheet", f"The rows could be in {' or '.join(filled)}.", "Keep one sheet, or save it as CSV."
        )
    rows = next(iter(filled.values()), [])
    width = max((len(row.cells) for row in rows), default=0)
    return [row._replace(cells=row.cells + [""] * (width - len(row.cells))) for row in rows]


def _headings(rows: list[sheet_cells.Row], is_variable: Callable[[str], bool]) -> list[str]:
    header = _header(rows, is_variable)
    return [cell for cell in header.cells if cell.strip()] if header else []


def _header(rows: list[sheet_cells.Row], is_variable: Callable[[str], bool]) -> sheet_cells.Row | None:
    return next((row for row in rows[:_ROWS_BEFORE_A_HEADER] if any(map(is_variable, map(str.strip, row.cells)))), None)
