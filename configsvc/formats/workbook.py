"""Read the cells of an .xlsx workbook as text, within size limits. No formula is computed and no link is followed."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from configsvc.formats.csv_rows import Row
from configsvc.model import limits
from configsvc.model.problems import BadValue

MAX_BYTES = 16 * limits.MIB
MAX_UNPACKED_BYTES = 64 * limits.MIB
MAX_ROWS = 100_000
MAX_COLUMNS = 256

STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
"""The magic numbers of .xlsx, and of .xls and encrypted workbooks, which get their own error."""

_EXACT_DIGITS = 15
_PADDED = re.compile(r"(?:#,##)?(0+)(?:\.(0+))?")
_DIGIT_GROUPS = re.compile(r'(?<![.0])0+[\\"]?[ /-]"?0|"00')

Sheets = dict[str, list[Row]]


def sheets_in(content: bytes) -> tuple[Sheets, set[str]]:
    """Return each sheet's rows, and the names of the hidden sheets."""
    from openpyxl import load_workbook

    try:
        merged = _check_archive(content)
        with (
            warnings.catch_warnings(action="ignore"),  # The warnings are about features that only saving would lose.
            closing(load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)) as results,
            closing(load_workbook(io.BytesIO(content), read_only=True, keep_links=False, rich_text=True)) as formulas,
        ):
            sheets = {s.title: _rows(s, formulas[s.title], merged) for s in results.worksheets}
            return sheets, {sheet.title for sheet in results.worksheets if sheet.sheet_state != "visible"}
    except BadValue:
        raise
    except Exception:  # openpyxl has no exception of its own for a damaged file, and its messages quote cells.
        message = "The file is not a readable .xlsx workbook: it is damaged, has a password, or is .xls or .ods."
        raise BadValue("bad-workbook", message, "Save it as .xlsx without a password, or as CSV.") from None


def _check_archive(content: bytes) -> dict[str, list[str]]:
    """Check the archive's size, and return each sheet part's merged ranges, which openpyxl omits in read-only mode."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = archive.infolist()
        if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
            raise limits.too_large("The unpacked workbook", MAX_UNPACKED_BYTES)
        if any(part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for part in parts):
            raise zipfile.BadZipFile
        merged = {}
        for part in (part for part in parts if part.filename.endswith(".xml")):
            with archive.open(part) as file:
                found = re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', file.read(part.file_size))
            merged[part.filename] = [cells.decode() for cells in found]
        return merged


def _rows(sheet: Any, formulas: Any, merged: dict[str, list[str]]) -> list[Row]:
    message = f"The sheet {sheet.title} is over the limit of {MAX_ROWS:,} rows or {MAX_COLUMNS} columns."
    too_large = BadValue("limit", message, "Import a copy without the rest.")
    with sheet._get_source() as source:  # Parsing would take seconds to reach a row past the limit.
        if any(
            int(line) > MAX_ROWS
            for line in re.findall(rb'<c r="[A-Z]+(\d{6,7})"[^<>]*><(?:v|is><t)>[^<]', source.read())
        ):
            raise too_large
    rows = {}
    for (line, cells, is_hidden), (_, written, _) in zip(_stored_rows(sheet), _stored_rows(formulas), strict=True):
        if all(cell.value is None for cell in written):
            continue
        if line > MAX_ROWS or any(cell.value is not None for cell in written[MAX_COLUMNS:]):
            raise too_large
        pairs = enumerate(zip(cells[:MAX_COLUMNS], written, strict=False))
        faults = {column: fault for column, pair in pairs if (fault := _fault(*pair))}
        struck = frozenset(n for n, cell in enumerate(cells) if _is_struck(cell) and n not in faults)
        rows[line] = Row(line, [_text(cell) for cell in cells[:MAX_COLUMNS]], faults, struck, is_hidden)
    _fill_merged_cells(rows, merged.get(sheet._worksheet_path, []))
    return [row for row in rows.values() if row.faults or any(map(str.strip, row.cells))]


def _stored_rows(sheet: Any) -> Iterator[tuple[int, Any, bool]]:
    """Yield each row's number, cells and hidden flag. `iter_rows` would also generate the rows that are not stored."""
    from openpyxl.worksheet._reader import WorkSheetParser

    book = sheet.parent
    with sheet._get_source() as source:
        settings = book.data_only, book.epoch, book._date_formats, book._timedelta_formats
        parser = WorkSheetParser(source, sheet._shared_strings, *settings, rich_text=not book.data_only)
        for line, cells in parser.parse():
            is_hidden = parser.row_dimensions.pop(str(line), {}).get("hidden") in ("1", "true")
            yield line, sheet._get_row(cells), is_hidden


def _fill_merged_cells(rows: dict[int, Row], ranges: list[str]) -> None:
    """Copy a merged range's text to all its cells, unless it starts the row and spans columns, as a title does."""
    from openpyxl.utils.cell import range_boundaries

    cells_left = MAX_ROWS * 20
    for cells in ranges:
        left, top, right, bottom = (bound or 0 for bound in range_boundaries(cells))
        first, right, bottom = rows.get(top), min(right, MAX_COLUMNS), min(bottom, MAX_ROWS)
        if not first or left > min(len(first.cells), right) or (right > left and not any(first.cells[: left - 1])):
            continue
        if (cells_left := cells_left - (right - left + 1) * max(bottom - top + 1, 0)) < 0:
            raise BadValue("limit", f"Over {MAX_ROWS * 20:,} cells are merged, which is the limit.", "Unmerge them.")
        for row in filter(None, map(rows.get, range(top, bottom + 1))):
            row.cells.extend([""] * (right - len(row.cells)))
            row.cells[left - 1 : right] = [first.cells[left - 1]] * (right - left + 1)


def _is_struck(cell: Any) -> bool:
    return cell.value is not None and bool(cell.font.strike)


def _fault(cell: Any, written: Any) -> str | None:
    """Return the reason why the cell's value cannot be trusted, if there is one."""
    runs = written.value if isinstance(written.value, list) else []
    if any(not isinstance(run, str) and run.font and run.font.strike for run in runs):
        return "has text that is struck through"
    if cell.data_type == "e":
        return "is a formula error"
    if cell.value is None:
        is_computed = written.data_type != "f" or cell.data_type == "str"
        return None if is_computed else "is a formula with no saved result"
    if isinstance(cell.value, int | float) and abs(cell.value) >= 10**_EXACT_DIGITS:
        return f"is a number of over {_EXACT_DIGITS} digits, of which a spreadsheet loses the last"
    if isinstance(cell.value, int | float) and "%" in cell.number_format:
        return "is a percentage, which could mean 5 or 0.05"
    if isinstance(cell.value, int) and _DIGIT_GROUPS.search(cell.number_format):
        return "is a number that is shown in a pattern, such as 000-000"
    return None if isinstance(cell.value, str | int | float | date | time) else "is a duration"


def _text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    value = cell.value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return _number(Decimal(f"{value:.{_EXACT_DIGITS}g}"), cell.number_format)
    if isinstance(value, datetime):
        shows_time = value.time() != time() or "h" in cell.number_format.lower()
        return value.isoformat(" ") if shows_time else value.date().isoformat()
    if isinstance(value, time):
        return value.isoformat("auto" if value.second or "s" in cell.number_format.lower() else "minutes")
    return "" if value is None else unescape(str(value))


def _number(number: Decimal, shown_as: str) -> str:
    """Format a number with the padding zeros of a format such as 00000 or 0.00, but never round it."""
    whole, _, fraction = format(abs(number), "f").partition(".")
    if zeros := _PADDED.fullmatch(shown_as.partition(";")[0]):
        whole, fraction = whole.zfill(len(zeros[1])), fraction.ljust(len(zeros[2] or ""), "0")
    return "-" * (number < 0) + whole + (f".{fraction}" if fraction else "")
