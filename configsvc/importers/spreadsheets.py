"""Read CSV files and Excel workbooks that have a row for each variable, or for each variable and environment.

An empty cell takes the row's default, or else is null. It never takes a neighbour's value. No problem quotes a value.
"""

import re
from collections import Counter
from pathlib import Path

from configsvc.formats import workbook
from configsvc.formats.csv_rows import Row, rows_with_header
from configsvc.formats.loading import is_name, text_of
from configsvc.importers.environment_names import environment_in
from configsvc.importers.source_files import Source
from configsvc.importers.source_model import Found, FoundGroup, FoundValue, FoundVariable, ReadOptions
from configsvc.model.data import as_text
from configsvc.model.definitions import Reading
from configsvc.model.problems import BadValue, Problem, Refusal, refuse_errors, suggest, unknown
from configsvc.model.text import unquoted_value_warning
from configsvc.model.types import BOOLEANS, TYPES, typed
from configsvc.model.variables import Variable

_TYPES = {
    **{name: name for name in TYPES},
    **dict.fromkeys(("text", "str", "varchar", "character", "password", "secret"), "string"),
    **dict.fromkeys(("integer", "long", "short"), "int"),
    **dict.fromkeys(("number", "numeric", "float", "double", "bigdecimal"), "decimal"),
    **dict.fromkeys(("file", "directory", "folder"), "path"),
    "boolean": "bool",
    "timestamp": "datetime",
}
_SECRET_FLAGS = BOOLEANS | {"": False, "-": False} | dict.fromkeys(("x", "✓", "✔", "ja", "oui", "secret"), True)
_SEVERAL_ENVIRONMENTS = re.compile(r"all|any|common|shared|global|.*[*%,;/&+].*", re.IGNORECASE)
_LOCALE_DEPENDENT_TYPES = ("bool", "int", "port", "decimal", "date", "datetime")
_UNNAMED_SHEET = re.compile(r"(sheet|tabelle|feuil|hoja|foglio|blad)\s*\d*|", re.IGNORECASE)
_MAX_PROBLEMS = 100

_HEADINGS = {
    "name": r"(context )?((variable|var|parameter|param|property|setting)s?( name)?|key|name)|nom|nombre|variablenname",
    "group": r"(context )?group( name)?|groupe|gruppe|grupo",
    "type": r"(data ?)?type|typ|tipo",
    "description": r"descriptions?|desc|comments?|notes?|remarks?|purpose|beschreibung|kommentar|commentaire",
    "secret": r"(is )?(secret|sensitive|password)",
    "default": r"default( value)?",
    "value": r"((context|variable|parameter) )?values?|wert|valeur|valor",
    "where": r"(environment|env|stage)( name)?|umgebung|environnement|entorno",
    "owner": r"(job|instance|customer|tenant)( name)?",
    "ignored": r"#.*|no|nr|id|row|owner|status|example|required|mandatory|used (by|in)|date|author|unit|category"
    r"|(last )?(changed|updated|modified)( by| on| at)?",
}


def read(source: Path, options: ReadOptions) -> Found:
    found, problems = Found(), list[Problem]()
    sheets = _read_sheets(source, options, found)
    for title, (rows, header) in sheets.items():
        file = f"{source} [{title}]" if title else str(source)
        named = re.sub(r"[^\w-]+", "_", title.strip()) if not _UNNAMED_SHEET.fullmatch(title) else None
        known = [*options.environments, *filter(None, [options.environment])]
        table = _Table(found, problems, file, header, known)
        environment, roles = options.environment, _column_roles(header)
        if len(sheets) > 1 and named and "value" in roles and "where" not in roles and not environment:
            environment, named = environment_in(title, known), None
        group = options.group or (named if len(sheets) > 1 else None) or "context"
        table.read([row for row in rows if row.line > header.line], group, environment)
    refuse_errors(problems[:_MAX_PROBLEMS])
    if not found.groups:
        raise Refusal(*found.to_do, Problem("nothing-read", "No row has a variable.", "Check the file.", str(source)))
    return found


def _read_sheets(source: Path, options: ReadOptions, found: Found) -> dict[str, tuple[list[Row], Row]]:
    """Return the rows and the header of each sheet that is to be imported."""
    content = Source(source.parent, [source.name]).read(source.name, workbook.MAX_BYTES)
    sheets: workbook.Sheets
    try:
        if content.startswith(workbook.STARTS) or source.suffix.lower() in (".xlsx", ".xlsm"):
            sheets, hidden = workbook.sheets_in(content)
        else:
            text = text_of(content, lambda warning: found.suspicious.append(warning._replace(file=str(source))))
            separator = "\t" if options.separator in ("\\t", "tab") else options.separator
            sheets, hidden = {"": rows_with_header(text, separator, _find_header)}, set()
    except BadValue as failure:
        raise Refusal(failure.problem._replace(file=str(source))) from None
    if options.sheet is not None:
        wanted = {title: rows for title, rows in sheets.items() if title.casefold() == options.sheet.casefold()}
        if not wanted:
            raise Refusal(unknown("sheet", options.sheet, filter(None, sheets))._replace(file=str(source)))
        sheets, hidden = wanted, set()
    chosen = {}
    for title, rows in sheets.items():
        if title not in hidden and (header := _find_header(rows)):
            chosen[title] = rows, header
        elif rows:
            message = f"The sheet {title} {'is hidden' if title in hidden else 'has no header'}."
            found.left_out.append(Problem("sheet-skipped", message, file=str(source)))
    if not chosen:
        hint = "Add a header row with `name` or `variable` above the names, and an environment above each other column."
        raise Refusal(Problem("no-header", "No header row was found.", hint, str(source)))
    return chosen


def _find_header(rows: list[Row]) -> Row | None:
    """Find the first row with a heading for names, or a later and wider one, since `Name;Billing` may be a title."""
    widths = [
        (row, sum(map(bool, roles)))
        for row in rows[:50]
        if "name" in (roles := _column_roles(row)) and {"environment", "value", "default"} & set(roles)
    ]
    if not widths:
        return None
    first, least = widths[0]
    return next((row for row, width in widths if width > least), first)


def _column_roles(header: Row) -> list[str | None]:
    """Return each column's role: a key of `_HEADINGS`, `environment` for another heading, or None for no heading."""
    return [_heading_role(cell) for cell in header.cells]


def _heading_role(cell: str) -> str | None:
    heading = " ".join(re.split(r"[\s_-]+", cell.lower().strip().rstrip(" :?*.")))
    return next((role for role, pattern in _HEADINGS.items() if re.fullmatch(pattern, heading)), None) or (
        "environment" if heading else None
    )


def _column_letters(column: int) -> str:
    return (_column_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


class _Table:
    """Reads the rows under one header as variables and their values."""

    def __init__(self, found: Found, problems: list[Problem], file: str, header: Row, known: list[str]) -> None:
        self._found, self._problems, self._file = found, problems, file
        self._roles, self._header, self._known = _column_roles(header), header, known
        self._environments: dict[int, str] = {}
        """The environment of each column. If each row names its own environment, this is updated for each row."""

    def read(self, rows: list[Row], group: str, environment: str | None) -> None:
        if not self._read_header(environment):
            return
        headings = _filled(self._header)
        spellings: dict[str, str] = {}
        for row in rows:
            filled = _filled(row)
            if filled == headings:
                continue
            group = self._cell(row, "group") or group  # People name a group once, above or beside its first row.
            name = self._cell(row, "name")
            has_values = any(self._role(column) in ("environment", "value", "default") for column in filled)
            roles = {self._role(column) for column in filled} - {"group"}
            is_heading = not has_values and (roles == {"name"} or not is_name(name))
            if is_heading or name.startswith("#") or row.cells[0].lstrip().startswith("# "):
                if roles:
                    self._found.left_out.append(self._problem("row-skipped", "A heading or a comment.", "", row))
            elif self._roles.index("name") in row.struck:
                self._found.left_out.append(self._problem("row-skipped", "The name is struck through.", "", row))
            elif self._check_row(row, name, filled):
                if "where" in self._roles:
                    own = self._row_environment(row, environment)
                    self._environments = {self._roles.index("value"): spellings.setdefault(own.casefold(), own)}
                if row.is_hidden:
                    message, hint = (
                        f"The row of {name} is hidden, and is imported.",
                        "Strike it through to leave it out.",
                    )
                    self._found.suspicious.append(self._problem("hidden-row", message, hint, row))
                self._add(self._found.groups.setdefault(group, FoundGroup(group)), self._variable(row, name), row)
        if spellings:
            self._fill_missing_rows()

    def _row_environment(self, row: Row, given: str | None) -> str:
        name = self._cell(row, "where") or given or ""
        if not name or _SEVERAL_ENVIRONMENTS.fullmatch(name):
            hint = "Give each environment a row, and put what they share in a `default` column."
            self._refuse("no-environment", "The row does not name one environment.", hint, row)
        return name

    def _fill_missing_rows(self) -> None:
        """Treat a row that an environment lacks like an empty cell."""
        for group in self._found.groups.values():
            environments = dict.fromkeys(name for variable in group.variables.values() for name in variable.values)
            for variable in group.variables.values():
                empty = variable.default or FoundValue(Reading(None), file=self._file)
                variable.values = dict.fromkeys(environments, empty) | variable.values

    def _read_header(self, environment: str | None) -> bool:
        """Assign the columns to environments, and return whether the rows can be read."""
        before, has_environment_column = len(self._problems), "where" in self._roles
        for column, role in enumerate(self._roles):
            heading = " ".join(self._header.cells[column].split())
            if role == "environment" and (named := environment_in(heading, self._known)):
                self._environments[column] = named
            elif role == "environment":
                self._roles[column] = "ignored"
                message = f'The column "{heading}" is skipped, because it does not look like an environment.'
                hint = f'If it is one, add --map "{heading}=NAME". If not, start its heading with #.'
                self._found.to_do.append(self._problem("unknown-column", message, hint))
            elif role == "value" and (environment or has_environment_column):
                self._environments[column] = environment or ""
            elif role == "value":
                hint = "Give --env, or if a tab's title is one, --map TITLE=NAME."
                self._refuse("no-environment", f'The column "{heading}" names no environment.', hint)
            elif role == "owner":
                message = f'The column "{heading}" limits who gets a value, but the import would give it to all.'
                hint = "Rename it to `group` to get a group for each, or start its heading with # to ignore it."
                self._refuse("ambiguous-columns", message, hint)
            elif role == "ignored":
                self._found.left_out.append(self._problem("column-skipped", f'"{heading}" is not an environment.'))
        if has_environment_column and [self._roles[column] for column in self._environments] != ["value"]:
            message = "A column names each row's environment, so the values need one column, headed `value`."
            self._refuse("ambiguous-columns", message, "Rename the columns, or start a heading with # to ignore it.")
        single = [role for role in self._roles if role in ("name", "group", "type", "secret", "default", "where")]
        for label, count in Counter(
            [*single, *(f"{name.casefold()} " for name in self._environments.values())]
        ).items():
            if count > 1:
                self._refuse("ambiguous-columns", f'{count} columns mean "{label.strip()}".', "Keep one of them.")
        return len(self._problems) == before and bool(self._environments or "default" in self._roles)

    def _check_row(self, row: Row, name: str, filled: dict[int, str]) -> bool:
        """Report the row's errors, and return whether it has none."""
        before = len(self._problems)
        if not is_name(name):
            hint = "Use letters, digits, underscores, dots and hyphens, or start the row with # to leave it out."
            self._refuse("bad-name", "The row has values, but no valid name.", hint, row)
        for column in filled:
            if self._role(column) is None:
                hint = (
                    "Give the column a heading, such as `comment`. In CSV, quote a value that contains the separator."
                )
                self._refuse("ambiguous-columns", f"Column {_column_letters(column)} has no heading.", hint, row)
        for column, fault in (dict.fromkeys(row.struck, "is struck through, but its name is not") | row.faults).items():
            if self._role(column) not in ("ignored", "description"):
                hint = "Type the value as plain text, or calculate and save the sheet again."
                self._refuse("bad-cell", f"The cell {_column_letters(column)}{row.line} {fault}.", hint, row)
        return len(self._problems) == before

    def _variable(self, row: Row, name: str) -> FoundVariable:
        kind, mark = self._cell(row, "type").lower().removeprefix("id_"), self._cell(row, "secret").lower()
        if kind and kind not in _TYPES:
            self._refuse("unknown-type", f"The type of {name} is not known.", suggest(kind, TYPES), row)
        if mark not in _SECRET_FLAGS:
            column = self._roles.index("secret")
            heading = f'{_column_letters(column)}, "{self._header.cells[column].strip()}",'
            message = f"Column {heading} is read as whether {name} is secret, but contains neither yes nor no."
            self._refuse("bad-cell", message, "Write yes or no, or start its heading with # to ignore it.", row)
        secret = _SECRET_FLAGS.get(mark, True) or kind in ("password", "secret")
        variable = FoundVariable(name, _TYPES.get(kind), self._cell(row, "description"), secret)
        variable.default = (
            self._value(row, self._roles.index("default"), variable) if "default" in self._roles else None
        )
        for column, environment in self._environments.items():
            empty = variable.default or FoundValue(Reading(None), file=self._file, line=row.line)
            variable.values[environment] = self._value(row, column, variable) or empty
        return variable

    def _value(self, row: Row, column: int, variable: FoundVariable) -> FoundValue | None:
        text = row.cells[column] if column < len(row.cells) else ""
        if not text.strip():
            return None
        cell = f"{_column_letters(column)}{row.line}"
        if variable.type in _LOCALE_DEPENDENT_TYPES and text != '""':
            try:
                text = _normalise(text.strip(), variable.type)
            except BadValue as failure:
                hint = "Import the workbook instead of its CSV, write the value plainly, or make the row's type string."
                self._refuse(failure.problem.code, f"Cell {cell}: {failure.problem.message}", hint, row)
        elif warning := unquoted_value_warning(text):
            self._found.suspicious.append(
                self._problem(warning.code, f"Cell {cell}: {warning.message}", warning.hint, row)
            )
        return FoundValue(Reading("" if text == '""' else text), file=self._file, line=row.line)

    def _add(self, group: FoundGroup, variable: FoundVariable, row: Row) -> None:
        first = group.variables.setdefault(variable.name, variable)
        first.secret |= variable.secret
        first.type, first.default = first.type or variable.type, first.default or variable.default
        pairs = [(first.values.setdefault(name, value), value) for name, value in variable.values.items()]
        if first.default and variable.default:
            pairs.append((first.default, variable.default))
        if other := next((old for old, new in pairs if old.text.reveal() != new.text.reveal()), None):
            message = f"{other.file}:{other.line} gives {variable.name} another value."
            self._refuse("duplicate-name", message, "Remove one of them, or put them in different groups.", row)

    def _role(self, column: int) -> str | None:
        return self._roles[column] if column < len(self._roles) else None

    def _cell(self, row: Row, role: str) -> str:
        cells = (cell.strip() for cell, column_role in zip(row.cells, self._roles, strict=False) if column_role == role)
        return " ".join(filter(None, cells))

    def _problem(self, code: str, message: str, hint: str = "", row: Row | None = None) -> Problem:
        return Problem(code, message, hint, self._file, (row or self._header).line)

    def _refuse(self, code: str, message: str, hint: str, row: Row | None = None) -> None:
        self._problems.append(self._problem(code, message, hint, row))


def _normalise(text: str, kind: str) -> str:
    """Normalise a value that a spreadsheet formatted, such as `TRUE` or `1.234,5`. Leading zeros are kept."""
    data = typed(text, Variable("", type=kind))
    return text if kind in ("date", "datetime") or re.fullmatch("0[0-9]+", text) else as_text(data)


def _filled(row: Row) -> dict[int, str]:
    """Return the row's non-empty cells by column."""
    return dict.fromkeys(row.faults, "") | {n: cell.strip() for n, cell in enumerate(row.cells) if cell.strip()}
