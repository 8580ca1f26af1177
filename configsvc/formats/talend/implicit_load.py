"""The delimited file of Talend's implicit load: a name, a separator, and the rest of the line.

A job does not fail on a line that it cannot use: it runs on with the old value. So the writer refuses whatever a job
would drop, and the reader warns of it.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from functools import partial

from configsvc.documents.schemas import Load
from configsvc.formats.loading import Findings, is_name, text_of
from configsvc.formats.talend.values import JAVA_DECIMAL, java_name, java_text
from configsvc.formats.writing import Writer, cannot_carry, problem_for
from configsvc.model.data import Data, as_text
from configsvc.model.definitions import Assignment
from configsvc.model.problems import BadValue, Problem
from configsvc.model.types import typed
from configsvc.model.values import Value
from configsvc.model.variables import Variable

_USUAL_SEPARATORS = (";", "=")
# Java's regular expressions end a line at these too, so the line that holds one matches nothing.
_UNICODE_LINE_ENDS = re.compile("[\x85\u2028\u2029]")


def writer(separator: str = ";") -> Writer:
    return Writer(partial(_entry, separator), partial(_name, separator), _document, omits_null=False, data=_data)


def _data(value: Value) -> Data:
    """A job loads a date by the pattern of the value that it was built with, which an import makes the `format`."""
    pattern = value.variable.format
    if pattern and isinstance(value.reveal(), date) and not "%Y-%m-%d %H:%M:%S".startswith(pattern):
        message = "It has a `format`, and a job that loads it by that pattern would get another date or none."
        hint = "Use the talend-properties format. If the job's date has no pattern of its own, remove `format`."
        raise BadValue("unwritable-value", message, hint)
    return value.reveal()


def _name(separator: str, name: str) -> str:
    if set(java_name(name)) & set(separator):
        hint = "Choose another --separator, or use the properties format."
        raise BadValue("unwritable-name", f'"{name}" holds a character of the separator.', hint)
    return name


def _entry(separator: str, name: str, data: Data) -> str:
    if data is None:
        message = "The talend format cannot carry null: the job would keep its old value."
        hint = "Give the variable a value or a default, or use the properties format, which leaves it out."
        raise BadValue("unwritable-value", message, hint)
    text = java_text("talend", data)
    if re.search(r"[\r\n\0]", text) or _UNICODE_LINE_ENDS.search(text):
        raise cannot_carry("talend", "a line break or a NUL character", "the properties format")
    return f"{name}{separator}{text}\n"


def _document(entries: list[str]) -> str:
    text = "".join(entries)
    # Without a byte-order mark, a job reads ISO-8859-15.
    return text if text.isascii() else "\ufeff" + text


def warnings(values: Iterable[Value], separator: str = ";") -> list[Problem]:
    message = "It holds the separator. The implicit load reads it whole, but tFileInputDelimited would cut it there."
    hint = "For a tContextLoad, use the talend-delimited format. Otherwise there is nothing to do."
    problem = Problem("holds-separator", message, hint, warning=True)
    return [problem_for(value, problem) for value in values if separator in as_text(value.reveal())]


def read(text: str, findings: Findings, separator: str | None = None) -> None:
    lines = {
        number: line
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip() and not line.lstrip().startswith(("#", "!"))
    }
    if separator is None:
        separator = _separator_of(lines, findings)
        if separator is None:
            return
        if lines and all(line.partition(";")[2].endswith(";") for line in lines.values()) and separator == ";":
            message = "Every line ends in ;, which is kept as part of its value."
            hint = "If that is a spreadsheet's empty last column, remove it, or end the file's name in .csv."
            findings.warn("separator-kept", message, hint, min(lines))
    for number, line in lines.items():
        name, found, value = line.partition(separator)
        if not found:
            findings.skip(number, "it has no separator", line)
        elif not is_name(name.strip()):
            findings.skip(number, "it does not start with a name", line)
        elif _UNICODE_LINE_ENDS.search(value):
            findings.skip(number, "Talend drops a line that holds U+0085, U+2028 or U+2029", line)
        elif name[-1].isspace() and value[:1].isspace():
            # Talend would keep these spaces, but whoever pads a separator on both sides does not mean them.
            findings.assign(name.strip(), value.strip(), number)
            findings.check_literal(value.strip(), number)
        else:
            findings.assign(name.strip(), value, number)
            findings.check_literal(value, number)
            if value != value.strip(" \t"):
                findings.kept_spaces(number)


def _separator_of(lines: dict[int, str], findings: Findings) -> str | None:
    """The one that follows the names, or None after reporting a doubt. A name holds neither, so no line has both."""
    semicolons, equals = (
        [
            number
            for number, line in lines.items()
            if separator in line and is_name(line.partition(separator)[0].strip())
        ]
        for separator in _USUAL_SEPARATORS
    )
    if semicolons and equals:
        message = f"Line {semicolons[0]} has ; after its name, and line {equals[0]} has =."
        hint = "Use one of them throughout, or say which with `separator` in a `load:` entry."
        findings.report(Problem("ambiguous-separator", message, hint), max(semicolons[0], equals[0]))
        return None
    if equals and all(lines[number].partition("=")[2].startswith(">") for number in equals):
        message = "The separator could be =>, or = with every value starting with >."
        hint = "Write name;value lines, or say which with `separator` in a `load:` entry."
        findings.report(Problem("ambiguous-separator", message, hint), equals[0])
        return None
    return "=" if equals else ";"


# The lines of a Talend job's implicit load that the job reads in one way and a person means in another.
# Taking either side could change what a migrated job does, so each is refused until it is written plainly.

_JAVA_NUMBERS = {**dict.fromkeys(("int", "port"), r"[+-]?[0-9]+"), "decimal": JAVA_DECIMAL}


def differences(
    content: bytes, load: Load, assignments: Iterable[Assignment], variables: Mapping[str, Variable]
) -> Iterator[Problem]:
    lines = text_of(content, code_page=load.encoding).split("\n")
    padding = re.compile(rf"\s+{re.escape(load.separator) if load.separator else '[;=]'}\s")
    for name, value, origin in assignments:
        if variable := variables.get(name):
            is_padded = padding.match(lines[(origin.line or 1) - 1].partition(name)[2]) is not None
            if found := _difference(str(value.reveal()), variable, is_padded):
                yield Problem("read-otherwise", *found, origin.file, origin.line, variable=variable.key)


def _difference(text: str, variable: Variable, is_padded: bool) -> tuple[str, str] | None:
    """A message and a hint."""
    if is_padded:
        return "A Talend job takes the space after the separator as part of the value.", "Remove the spaces."
    if not text and variable.type in (*_JAVA_NUMBERS, "date", "datetime"):
        return "A Talend job ignores an empty number or date, and keeps its old value.", "Remove the line, or fill it."
    try:
        ours = typed(text, variable) if text else None
    except BadValue:
        return None  # Evaluation refuses it.
    if variable.type == "bool" and ours is not (text.lower() == "true"):
        return "A Talend job reads this Boolean as false.", "Write true or false."
    if variable.type in _JAVA_NUMBERS and not re.fullmatch(_JAVA_NUMBERS[variable.type], text):
        return "A Talend job cannot read this number, and keeps its old value.", "Write it bare, as in 1234."
    return None
