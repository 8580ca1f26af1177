"""The code that all format readers share: decoding a file, and collecting its values and problems.

A problem gives a line's number but none of its content, since a stray line may be half of a secret.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from configsvc.model import limits
from configsvc.model.data import Data, as_text
from configsvc.model.definitions import MASK, Assignment, Layer, Origin, Reading
from configsvc.model.encoding import decode_file
from configsvc.model.problems import BadValue, Problem, refuse_errors
from configsvc.model.text import INVISIBLE, pasted_text_warning, whitespace_warning
from configsvc.model.types import typed
from configsvc.model.variables import VARIABLE_NAME, Variable

VALUE_LOST = "value-lost"
"""The code of the warning that a variable does not get the value that the file intends for it."""

_MAX_PROBLEMS_PER_CODE = 100
_UNLESS_INTENDED = "Remove that unless it is intended."
_NAME = re.compile(VARIABLE_NAME)


def text_of(
    content: bytes,
    warn: Callable[[Problem], object] = lambda _: None,
    code_page: str | None = None,
    keep_cr: bool = False,
) -> str:
    """Decode a file and normalise its line endings to LF.

    If the encoding is guessed, `warn` is called with the first line where that matters. With `keep_cr`, a lone CR is
    kept as data, unless the file has no other line endings.
    """
    from configsvc.model.encrypted_files import refuse_encrypted

    if len(content) > limits.DOCUMENT_BYTES:
        raise limits.too_large("The file", limits.DOCUMENT_BYTES)
    text, warning = decode_file(content, code_page)
    refuse_encrypted(text)
    if "\0" in text:
        hint = "Save it as text in UTF-8. Windows PowerShell's >> adds UTF-16 to a file: use Add-Content instead."
        raise BadValue("not-text", "The file is not text: it contains NUL characters.", hint)
    text = text.replace("\r\n", "\n")
    if not (keep_cr and "\n" in text):
        text = text.replace("\r", "\n")
    for number, line in enumerate(text.split("\n") if warning else (), 1):
        if warning and not line.isascii() and not line.startswith("#"):
            warn(warning._replace(line=number))
            break
    return text


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def is_tab_separated(text: str) -> bool:
    """Return whether a tab follows every name, and is not just padding before another separator."""
    rows = [line.partition("\t") for line in text.split("\n") if line.strip() and not line.lstrip().startswith("#")]
    return bool(rows) and all(
        tab and is_name(name.strip()) and not rest.lstrip().startswith(("=", ";")) for name, tab, rest in rows
    )


def is_misread(variable: Variable) -> bool:
    """Return whether the variable's `thousands` or `format` option would misread the text that an export writes."""
    has_day_first = re.match(r"%Y\W?%d", variable.format or "") is not None
    return has_day_first or (variable.thousands == "." and "decimal" in (variable.type, variable.items))


class Findings:
    """Collects the values and problems of one file while a format's reader parses it."""

    def __init__(self, file: str, variables: Mapping[str, Variable], environment: str | None = None) -> None:
        self.file = file
        self.environment = environment
        self.exported_names: Mapping[str, str] = {}
        """Maps each name that an export could have written to its variable's name."""
        self.is_exported = False
        """Whether numbers and dates are in the export format, regardless of the schema's input options."""
        self.is_substituted = False
        """Whether the values have escapes for Kettle's or Hop's substitution."""
        self.replaced: list[tuple[int, int]] = []
        """Pairs of a line and the later line that replaces its value."""
        self._variables = variables
        self._assignments: dict[str, Assignment] = {}
        self._problems: list[Problem] = []
        self._counts: Counter[str] = Counter()
        self._lost_values: list[Problem] = []

    @property
    def names(self) -> list[str]:
        return list(self._assignments)

    def variable(self, name: str) -> Variable | None:
        return self._variables.get(self.exported_names.get(name, name))

    def is_variable(self, name: str) -> bool:
        return self.variable(name) is not None

    def assign(self, name: str, data: Data, line: int) -> None:
        """Record a value, and warn if it looks wrong or replaces an earlier one."""
        name = name.strip(INVISIBLE)
        if data == MASK:
            message = "The value is the asterisks that --mask writes in place of a secret."
            self.warn("masked", message, "Remove the line, or write the real value.", line, lost=name)
        if isinstance(data, str) and (warning := pasted_text_warning(data)):
            self.report(warning, line)
        earlier = self._assignments.get(name)
        if earlier and earlier.value.reveal() != data:
            message = f"This line replaces the value that line {earlier.origin.line} gives to the same name."
            self.warn("duplicate-name", message, "Remove one of them.", line)
            self.replaced.append((earlier.origin.line or 0, line))
        self._assignments[name] = Assignment(name, Reading(data), Origin(Layer.LOAD, self.file, line))

    def skip(self, line: int, reason: str, text: str) -> None:
        """Warn that a line is not read. `text` is used only to find the name that it starts with."""
        name = _NAME.match(text.strip().lstrip(INVISIBLE))
        hint = "Correct it, or start it with #."
        self.warn("line-skipped", f"This line is not read: {reason}.", hint, line, lost=name and name[0])

    def check_literal(self, value: str, line: int) -> None:
        """Warn about quotes and trailing comments, for a format that treats both as part of the value."""
        if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
            self.warn("quoted", "The value is in quotes, which are kept as part of it.", _UNLESS_INTENDED, line)
        elif " # " in value:
            self.warn("comment-kept", "The text after # is part of the value, not a comment.", _UNLESS_INTENDED, line)

    def warn_about_spaces(self, line: int) -> None:
        self.report(whitespace_warning(), line)

    def warn(self, code: str, message: str, hint: str, line: int, lost: str | None = None) -> None:
        """Record a warning. `lost` is the name whose value is lost, and is shown only if it is a known variable."""
        problem = Problem(code, message, hint, line=line, warning=True)
        if lost and self.is_variable(lost):
            self._lost_values.append(problem._replace(variable=lost))
        else:
            self.report(problem)

    def report(self, problem: Problem, line: int | None = None) -> None:
        """Record a problem, up to a limit for each code."""
        self._counts[problem.code] += 1
        count = self._counts[problem.code]
        if count == _MAX_PROBLEMS_PER_CODE:
            problem = problem._replace(message=f"{problem.message} Any more of this kind are not listed.")
        if count <= _MAX_PROBLEMS_PER_CODE:
            self._problems.append(problem._replace(file=self.file, line=line or problem.line))

    def result(self) -> tuple[list[Assignment], list[Problem]]:
        """Return the values and the warnings. Raises Refusal if there are errors."""
        for problem in self._lost_values:
            winner = self._assignments.get(problem.variable or "")
            is_lost = winner is None or winner.origin.line == problem.line
            variable = self.exported_names.get(problem.variable or "", problem.variable)
            self.report(problem._replace(code=VALUE_LOST if is_lost else problem.code, variable=variable))
        if (self._counts["line-skipped"] or self._lost_values) and not self._assignments:
            hint = (
                "Write name=value lines, or end the file's name in .csv, .properties, .env or .json if it is one. "
                "A `load:` entry can also give its `format` or `separator`."
            )
            self.report(Problem("nothing-read", "No line of the file has a name and a value.", hint))
        refuse_errors(self._problems)
        return list(map(self._undo_export, self._assignments.values())), self._problems

    def _undo_export(self, assignment: Assignment) -> Assignment:
        """Undo what an export does to a name and a value. A line with the variable's exact name takes priority."""
        name, data = self.exported_names.get(assignment.name, assignment.name), assignment.value.reveal()
        if name in self._assignments and name not in self.exported_names:
            name = assignment.name
        if (variable := self._variables.get(name)) and isinstance(data, str):
            if self.is_substituted and not variable.raw:
                data = re.sub(r"\$\[(2[45])\]", lambda escape: chr(int(escape[1], 16)), data)
            if self.is_exported and is_misread(variable):
                with suppress(BadValue):
                    standard = typed(data, variable._replace(format=None, thousands=None))
                    # Only the start is compared, since the Talend formats add a time to a date.
                    data = standard if as_text(standard)[:10] == data[:10] else data
        return Assignment(name, Reading(data), assignment.origin)


def statements(text: str, pattern: str, findings: Findings, hint: str) -> Iterator[tuple[re.Match[str], int]]:
    """Yield each match of the pattern with its line number, skipping comments. Any other text is a fatal error."""
    statement, skipped = re.compile(pattern, re.MULTILINE), re.compile(r"(?:\s++|#.*)*+")
    line, start, end = 1, 0, 0
    while (gap := skipped.match(text, end)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        if not (match := statement.match(text, start)):
            findings.report(Problem("bad-line", "Expected a name and a literal value.", hint), line)
            return
        yield match, line
        end = match.end()
