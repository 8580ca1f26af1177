"""A table of names and values as a spreadsheet saves it. It is only read.

A header says which columns hold them. Without one there are just those two, since a third could as well be another
environment's value, or the rest of a value that lacks its quotes.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from configsvc.formats.csv_rows import BROKEN_QUOTES, DELIMITERS, Row, declared, split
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
        if len(row.cells) <= max(self.name_column, self.value_column):
            return None
        name = row.cells[self.name_column].strip()
        return (name, row.cells[self.value_column]) if is_name(name) else None

    def fit(self) -> tuple[bool, bool, int]:
        """Greater is better. Misfits count, not fits: under a wrong delimiter one cell's lines can pass for rows."""
        misfits = sum(self.pair(row) is None for row in self.rows)
        return self.header is not None, misfits < len(self.rows), -misfits - len(self.broken_lines)


def read(text: str, findings: Findings, separator: str | None = None) -> None:
    text, separator = declared(text, separator)
    table = _table(text, separator) if separator else _best_table(text)
    for line in table.broken_lines:
        findings.report(BROKEN_QUOTES, line)
    if table.header and any(len(columns) > 1 for columns in _headed_columns(table.header)):
        message = "More than one column could hold the names, or the values."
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
            "Give each variable a row, not a column. Quote a value that holds the separator, "
            "or add a header with `name`, `value` and the other columns."
        )
        findings.report(Problem("ambiguous-columns", message, hint), row.line)
    else:
        name, value = pair
        if fault := row.faults.get(table.value_column):
            hint = 'Correct it. If it is meant, write it as ="TEXT".'
            findings.warn("bad-cell", f"The value {fault}.", hint, row.line, lost=name)
        if row.cells[table.name_column] != name:
            value = value.strip()  # Where the name is padded, so is the value.
        elif value != value.strip(" \t"):
            findings.kept_spaces(row.line)
        findings.assign(name, value, row.line)


def _best_table(text: str) -> _Table:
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
        names, values = _headed_columns(row)
        if names and values:
            below = [other for other in rows[position + 1 :] if other.cells != row.cells]
            return _Table(rows[:position], row, below, broken_lines, names[0], values[0], len(row.cells))
    first = min((next(_filled_columns(row)) for row in rows), default=0)
    return _Table([], None, rows, broken_lines, first, first + 1, first + 2)


def _is_padded(rows: list[Row]) -> bool:
    """Whether it was typed with a space after each delimiter: as its header is, or without one, as every row is."""
    header = next((row for row in rows if all(_headed_columns(row))), None)
    second_cells = [cell for row in ([header] if header else rows) for cell in row.cells[1:2] if cell]
    return bool(second_cells) and all(cell.startswith(" ") for cell in second_cells)


def _rows(text: str, delimiter: str, padded: bool) -> tuple[list[Row], list[int]]:
    """The rows that are neither empty nor comments, and the lines where one could not be split."""
    rows, broken_lines = split(text, delimiter, padded)
    # A lone # heads a column of row numbers.
    return [row for row in rows if not row.cells[0].lstrip().startswith("#") or all(_headed_columns(row))], broken_lines


def _filled_columns(row: Row) -> Iterator[int]:
    return (column for column, cell in enumerate(row.cells) if cell.strip())


def _headed_columns(row: Row) -> tuple[list[int], list[int]]:
    """The columns that this row, taken as a header, gives to names and to values."""
    headings = [cell.strip().lower() for cell in row.cells]
    return (
        [column for column, heading in enumerate(headings) if _NAME_HEADING.fullmatch(heading)],
        [column for column, heading in enumerate(headings) if _VALUE_HEADING.fullmatch(heading)],
    )
