"""Read the file of `ctx run --each`: a header of variable names, then one row for each start of the job.

Problems never quote a cell, since it may be a secret.
"""

import sys
from collections.abc import Callable, Collection
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

from configsvc.formats import workbook
from configsvc.formats.csv_rows import Row, rows_with_header
from configsvc.formats.loading import text_of
from configsvc.model import limits
from configsvc.model.problems import BadValue, Problem, Refusal, suggest
from configsvc.model.text import unquoted_value_warning

_STANDARD_INPUT = Path("-")

_HEADER_SEARCH_ROWS = 20
_MAX_WARNINGS = 10
_NO_SEPARATOR = "\x1f"
"""Used for a file with one column, which does not show its separator. A spreadsheet quotes no other one."""


class Rows(NamedTuple):
    header_line: int
    names: list[str]
    rows: list[tuple[int, list[str]]]
    """The line number of each row, and its cell for each name."""
    problems: list[Problem]
    """The problems of malformed rows, which are left out."""
    warnings: list[Problem]


def read_rows(file: Path, score: Callable[[str], int], ignored: Collection[str] = ()) -> Rows:
    """Read the rows. The header is the row near the top whose cells have the highest total `score`."""
    warnings: list[Problem] = []
    try:
        found = _cells(file, score, warnings.append)
    except OSError as failure:
        message = f"The rows cannot be read: {failure.strerror}."
        raise Refusal(Problem("unreadable", message, "Check --each.", str(file))) from None
    except BadValue as failure:
        raise Refusal(failure.problem._replace(file=str(file))) from None
    header = _header(found, score)
    if header is None:
        hint = "Start it with a row of names, written as in the job's schema: EMP_ID;EMP_NAME."
        raise Refusal(Problem("no-header", "No row near the top names a variable of this context.", hint, str(file)))
    if wide := next((row for row in found if row.line < header.line and _width(row) >= _width(header)), None):
        message = f"The row is as wide as line {header.line}, which names variables, so it may not be a title."
        hint = "If it is the header, write its names as in the job's schema. If not, move it down or delete it."
        raise Refusal(Problem("doubtful-row", message, hint, str(file), wide.line))
    headings = {column: cell.strip() for column, cell in enumerate(header.cells) if cell.strip()}
    columns = _without_ignored(ignored, headings, str(file), header.line)
    is_padded = all(cell.startswith(" ") or cell.endswith(" ") for cell in header.cells[1:] or [""])
    problems: list[Problem] = []
    rows = []
    for row in (row for row in found if row.line > header.line):
        line, cells, before = row.line, row.cells, len(problems)
        if len(headings) > 1 and cells == header.cells:
            continue  # A report repeats its header on each page.
        if any(cell.strip() for column, cell in enumerate(cells) if column not in headings):
            hint = "Quote a value that holds the separator, and give each column a name."
            problems.append(
                Problem("bad-line", "The row has a value in a column that has no name.", hint, str(file), line)
            )
        if len(cells) <= max(headings):
            hint = "Give it a cell for each name, or delete it if it is a note."
            problems.append(Problem("bad-line", "The row has fewer cells than the header.", hint, str(file), line))
        if row.is_hidden or row.struck:
            message = "The row is hidden or struck through, so it may not be meant to run."
            problems.append(
                Problem(
                    "doubtful-row", message, "Delete it, or unhide it and remove the strikethrough.", str(file), line
                )
            )
        for column in sorted(row.faults.keys() & columns.keys()):
            message = f"The cell in column {column + 1} {row.faults[column]}."
            problems.append(Problem("bad-cell", message, "Write its value as text.", str(file), line))
        if len(problems) == before:
            values = [cells[column].strip(" ") if is_padded else cells[column] for column in columns]
            rows.append((line, values))
            if len(warnings) < _MAX_WARNINGS and (
                warning := next(filter(None, map(unquoted_value_warning, values)), None)
            ):
                warnings.append(warning._replace(line=line))
    return Rows(header.line, list(columns.values()), rows, problems, [w._replace(file=str(file)) for w in warnings])


def _without_ignored(ignored: Collection[str], headings: dict[int, str], file: str, line: int) -> dict[int, str]:
    present, left_out = ({name.strip().casefold() for name in names} for names in (headings.values(), ignored))
    if missing := next((name for name in ignored if name.strip().casefold() not in present), None):
        message = f'There is no column "{missing}" to ignore.'
        raise Refusal(Problem("unknown-column", message, suggest(missing, headings.values()), file, line))
    return {column: name for column, name in headings.items() if name.casefold() not in left_out}


def _width(row: Row) -> int:
    return max((column for column, cell in enumerate(row.cells, 1) if cell.strip()), default=0)


def _cells(file: Path, score: Callable[[str], int], warn: Callable[[Problem], None]) -> list[Row]:
    with nullcontext(sys.stdin.buffer) if file == _STANDARD_INPUT else file.open("rb") as stream:
        content = stream.read(workbook.MAX_BYTES + 1)
    if not content.startswith(workbook.STARTS):
        text, find = text_of(content, warn), partial(_header, score=score)
        header = find(rows := rows_with_header(text, None, find))
        return rows_with_header(text, _NO_SEPARATOR, find) if header and len(header.cells) == 1 else rows
    if len(content) > workbook.MAX_BYTES:
        raise limits.too_large("The workbook", workbook.MAX_BYTES)
    sheets, hidden = workbook.sheets_in(content)
    filled = [name for name, rows in sheets.items() if rows and name not in hidden]
    headed = [name for name in filled if _header(sheets[name], score)]
    if len(headed) > 1:
        message = f"The rows could be in {' or '.join(headed)}."
        raise BadValue("ambiguous-sheet", message, "Keep one sheet, or save it as CSV.")
    for name in (name for name in filled if name not in headed):
        message = f"The sheet {name} is not read, since no row near its top names a variable."
        warn(Problem("sheet-skipped", message, "Hide it if it is not meant to run.", warning=True))
    rows = sheets[headed[0]] if headed else []
    width = max((len(row.cells) for row in rows), default=0)
    return [row._replace(cells=row.cells + [""] * (width - len(row.cells))) for row in rows]


def _header(rows: list[Row], score: Callable[[str], int]) -> Row | None:
    scores = [sum(score(cell.strip()) for cell in row.cells) for row in rows[:_HEADER_SEARCH_ROWS]]
    return rows[scores.index(max(scores))] if any(scores) else None
