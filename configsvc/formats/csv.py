"""Read a CSV file of names and values, as a spreadsheet saves it. This format cannot be written.

A header says which columns have the names and the values. Without a header there must be exactly two columns, since a
third could be another environment's value, or the rest of a value that lacks its quotes.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from configsvc.formats.csv_rows import BROKEN_QUOTES, DELIMITERS, Row, split, strip_separator_line
from configsvc.formats.loading import Findings, is_name
from configsvc.model.problems import BadValue, Problem

_NAME_HEADING = re.compile(r"(context[ _-]?)?(key|name|(variable|parameter|param|property|setting)([ _-]?name)?)s?")
_VALUE_HEADING = re.compile(r"((context|variable|parameter|param|property|setting)[ _-]?)?values?")


class _Table(NamedTuple):
    """The file as one delimiter splits it."""

    titles: list[Row]
    header: Row | None
    rows: list[Row]
    broken_lines: list[int]
    name_column: int
    value_column: int
    width: int

    def pair(self, row: Row) -> tuple[str, str] | None:
        """Return the row's name and value, or None if it does not have both."""
        if len(row.cells) <= max(self.name_column, self.value_column):
            return None
        name = row.cells[self.name_column].strip()
        return (name, row.cells[self.value_column]) if is_name(name) else None

    def fit(self) -> tuple[bool, bool, int]:
        """Score how well the delimiter fits. Higher is better.

        Bad rows are counted rather than good ones, because with a wrong delimiter the lines of one cell can look like
        rows.
        """
        bad_rows = sum(self.pair(row) is None for row in self.rows)
        return self.header is not None, bad_rows < len(self.rows), -bad_rows - len(self.broken_lines)


def read(text: str, findings: Findings, separator: str | None = None) -> None:
    text, separator = strip_separator_line(text, separator)
    table = _table(text, separator) if separator else _best_table(text)
    for line in table.broken_lines:
        findings.report(BROKEN_QUOTES, line)
    if table.header and any(len(columns) > 1 for columns in _name_and_value_columns(table.header)):
        message = "More than one column could contain the names or the values."
        findings.report(Problem("ambiguous-columns", message, "Keep one `name` and one `value`."), table.header.line)
        return
    if _has_names_across(table, findings):
        hint = "Give each variable a row of its own: its name, then its value."
        message = "The names are across the top, and not down the first column."
        findings.report(Problem("names-across", message, hint), table.rows[0].line)
        return
    for row in table.titles:
        if (pair := table.pair(row)) and pair[1].strip():
            findings.skip(row.line, "it is above the header", pair[0])
    for row in table.rows:
        _read_row(row, table, findings)


def _has_names_across(table: _Table, findings: Findings) -> bool:
    """Return whether the table is transposed, with the names in its first row."""
    if table.header or len(table.rows) < 2:
        return False
    top = {cell.strip() for cell in table.rows[0].cells} - {""}
    side = (pair[0] for pair in map(table.pair, table.rows[1:]) if pair)
    return sum(map(findings.is_variable, top)) > 1 and not any(map(findings.is_variable, side))


def _read_row(row: Row, table: _Table, findings: Findings) -> None:
    pair = table.pair(row)
    if pair is None:
        findings.skip(row.line, "it is not a name and a value", "".join(row.cells[table.name_column :][:1]))
    elif any(cell.strip() for cell in row.cells[table.width :]):
        message = f"The row has more cells than {'the header' if table.header else 'a name and a value'}."
        hint = (
            "Give each variable a row, not a column. Quote a value that contains the separator, "
            "or add a header with `name`, `value` and the other columns."
        )
        findings.report(Problem("ambiguous-columns", message, hint), row.line)
    else:
        name, value = pair
        if fault := row.faults.get(table.value_column):
            hint = 'Correct it. If it is intended, write it as ="TEXT".'
            findings.warn("bad-cell", f"The value {fault}.", hint, row.line, lost=name)
        if row.cells[table.name_column] != name:
            value = value.strip()  # If the name is padded, so is the value.
        elif value != value.strip(" \t"):
            findings.warn_about_spaces(row.line)
        findings.assign(name, value, row.line)


def _best_table(text: str) -> _Table:
    """Split the file with the delimiter that fits best. A tie is an error."""
    present = [delimiter for delimiter in DELIMITERS if delimiter in text] or [","]
    best, *others = sorted((_table(text, delimiter) for delimiter in present), key=_Table.fit, reverse=True)
    if others and others[0].fit() == best.fit() and any(map(best.pair, best.rows)):
        hint = "Use one of them throughout, or say which with a first line such as sep=; or with `separator`."
        raise BadValue("ambiguous-separator", "Two separators fit the file equally well.", hint)
    return best


def _table(text: str, delimiter: str) -> _Table:
    rows, broken_lines = _rows(text, delimiter, padded=False)
    if _is_padded(rows):
        rows, broken_lines = _rows(text, delimiter, padded=True)
    for position, row in enumerate(rows):
        names, values = _name_and_value_columns(row)
        if names and values:
            below = [other for other in rows[position + 1 :] if other.cells != row.cells]
            return _Table(rows[:position], row, below, broken_lines, names[0], values[0], len(row.cells))
    first = min((next(_filled_columns(row)) for row in rows), default=0)
    return _Table([], None, rows, broken_lines, first, first + 1, first + 2)


def _is_padded(rows: list[Row]) -> bool:
    """Return whether a space follows each delimiter, judging by the header or, without one, by every row."""
    header = next((row for row in rows if all(_name_and_value_columns(row))), None)
    second_cells = [cell for row in ([header] if header else rows) for cell in row.cells[1:2] if cell]
    return bool(second_cells) and all(cell.startswith(" ") for cell in second_cells)


def _rows(text: str, delimiter: str, padded: bool) -> tuple[list[Row], list[int]]:
    """Return the rows that are not empty or comments, and the numbers of the lines that could not be split."""
    rows, broken_lines = split(text, delimiter, padded)
    # A lone # is the heading of a column of row numbers.
    return [
        row for row in rows if not row.cells[0].lstrip().startswith("#") or all(_name_and_value_columns(row))
    ], broken_lines


def _filled_columns(row: Row) -> Iterator[int]:
    return (column for column, cell in enumerate(row.cells) if cell.strip())


def _name_and_value_columns(row: Row) -> tuple[list[int], list[int]]:
    """Return the name columns and the value columns that this row would have as a header."""
    headings = [cell.strip().lower() for cell in row.cells]
    return (
        [column for column, heading in enumerate(headings) if _NAME_HEADING.fullmatch(heading)],
        [column for column, heading in enumerate(headings) if _VALUE_HEADING.fullmatch(heading)],
    )
