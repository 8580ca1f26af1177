"""Read the sheets that teams keep: which of a file's sheets count, and which group or environment each one is."""

import re
from pathlib import Path

from configsvc.formats import workbook
from configsvc.formats.delimited import Row, headed_rows
from configsvc.formats.loading import text_of
from configsvc.importers.found import Found, ReadOptions
from configsvc.importers.sheet_headings import environment_in, header_of, roles_in
from configsvc.importers.sheet_table import Table
from configsvc.importers.sources import Source
from configsvc.model.problems import BadValue, Problem, Refusal, refuse_errors, unknown

_UNNAMED_SHEET = re.compile(r"(sheet|tabelle|feuil|hoja|foglio|blad)\s*\d*|", re.IGNORECASE)
_MOST_PROBLEMS = 100


def read(source: Path, options: ReadOptions) -> Found:
    found, problems = Found(), list[Problem]()
    sheets = _chosen(source, options, found)
    for title, (rows, header) in sheets.items():
        file = f"{source} [{title}]" if title else str(source)
        named = re.sub(r"[^\w-]+", "_", title.strip()) if not _UNNAMED_SHEET.fullmatch(title) else None
        known = [*options.environments, *filter(None, [options.environment])]
        table = Table(found, problems, file, header, known)
        environment, roles = options.environment, roles_in(header)
        if len(sheets) > 1 and named and "value" in roles and "where" not in roles and not environment:
            environment, named = environment_in(title, known), None
        group = options.group or (named if len(sheets) > 1 else None) or "context"
        table.read([row for row in rows if row.line > header.line], group, environment)
    refuse_errors(problems[:_MOST_PROBLEMS])
    if not found.groups:
        raise Refusal(*found.to_do, Problem("nothing-read", "No row holds a variable.", "Check the file.", str(source)))
    return found


def _chosen(source: Path, options: ReadOptions, found: Found) -> dict[str, tuple[list[Row], Row]]:
    content = Source(source.parent, [source.name]).read(source.name, workbook.MAX_BYTES)
    sheets: workbook.Sheets
    try:
        if content.startswith(workbook.STARTS) or source.suffix.lower() in (".xlsx", ".xlsm"):
            sheets, hidden = workbook.sheets_in(content)
        else:
            text = text_of(content, lambda warning: found.suspicious.append(warning._replace(file=str(source))))
            separator = "\t" if options.separator in ("\\t", "tab") else options.separator
            sheets, hidden = {"": headed_rows(text, separator, header_of)}, set()
    except BadValue as failure:
        raise Refusal(failure.problem._replace(file=str(source))) from None
    if options.sheet is not None:
        wanted = {title: rows for title, rows in sheets.items() if title.casefold() == options.sheet.casefold()}
        if not wanted:
            raise Refusal(unknown("sheet", options.sheet, filter(None, sheets))._replace(file=str(source)))
        sheets, hidden = wanted, set()
    chosen = {}
    for title, rows in sheets.items():
        if title not in hidden and (header := header_of(rows)):
            chosen[title] = rows, header
        elif rows:
            message = f"The sheet {title} {'is hidden' if title in hidden else 'has no header'}."
            found.left_out.append(Problem("sheet-skipped", message, file=str(source)))
    if not chosen:
        hint = "Head the names' column `name` or `variable`, and each other column with its environment."
        raise Refusal(Problem("no-header", "No row is a header.", hint, str(source)))
    return chosen
