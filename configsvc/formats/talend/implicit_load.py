"""Write and read the file of Talend's implicit context load: a name, a separator, and the value on each line.

A job does not fail on a line that it cannot use, but continues with the old value. So the writer refuses whatever a job
would drop, and the reader warns about it.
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
# Java's regular expressions also end a line at these characters, so a line that has one matches nothing.
_UNICODE_LINE_ENDS = re.compile("[\x85\u2028\u2029]")
_JAVA_NUMBERS = {**dict.fromkeys(("int", "port"), r"[+-]?[0-9]+"), "decimal": JAVA_DECIMAL}


def writer(separator: str = ";") -> Writer:
    return Writer(partial(_entry, separator), partial(_name, separator), _document, omits_null=False, data=_data)


def _data(value: Value) -> Data:
    """Refuse a date with its own `format`. A job parses it with the pattern that an import stored as that option."""
    pattern = value.variable.format
    if pattern and isinstance(value.reveal(), date) and not "%Y-%m-%d %H:%M:%S".startswith(pattern):
        message = "It has a `format`, and a job that loads it by that pattern would get another date or none."
        hint = "Use the talend-properties format. If the job's date has no pattern of its own, remove `format`."
        raise BadValue("unwritable-value", message, hint)
    return value.reveal()


def _name(separator: str, name: str) -> str:
    if set(java_name(name)) & set(separator):
        hint = "Choose another --separator, or use the properties format."
        raise BadValue("unwritable-name", f'"{name}" contains a character of the separator.', hint)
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
    """Warn about the values that contain the separator."""
    message = "The value contains the separator. The implicit load accepts that, but tFileInputDelimited cuts it."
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
        separator = _detect_separator(lines, findings)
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
            findings.skip(number, "Talend drops a line that contains U+0085, U+2028 or U+2029", line)
        elif name[-1].isspace() and value[:1].isspace():
            # Talend would keep these spaces, but padding on both sides of a separator is not meant as data.
            findings.assign(name.strip(), value.strip(), number)
            findings.check_literal(value.strip(), number)
        else:
            findings.assign(name.strip(), value, number)
            findings.check_literal(value, number)
            if value != value.strip(" \t"):
                findings.warn_about_spaces(number)


def _detect_separator(lines: dict[int, str], findings: Findings) -> str | None:
    """Detect the separator, or report that it is ambiguous and return None. A name cannot contain ; or =."""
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


def differences(
    content: bytes, load: Load, assignments: Iterable[Assignment], variables: Mapping[str, Variable]
) -> Iterator[Problem]:
    """Yield a problem for each line that a Talend job reads differently from how a person would mean it.

    Either reading could change what a migrated job does, so the line is refused until it is unambiguous.
    """
    lines = text_of(content, code_page=load.encoding).split("\n")
    padding = re.compile(rf"\s+{re.escape(load.separator) if load.separator else '[;=]'}\s")
    for name, value, origin in assignments:
        if variable := variables.get(name):
            is_padded = padding.match(lines[(origin.line or 1) - 1].partition(name)[2]) is not None
            if found := _difference(str(value.reveal()), variable, is_padded):
                yield Problem("read-otherwise", *found, origin.file, origin.line, variable=variable.key)


def _difference(text: str, variable: Variable, is_padded: bool) -> tuple[str, str] | None:
    """Return a message and a hint if a Talend job would read this value differently."""
    if is_padded:
        return "A Talend job reads the space after the separator as part of the value.", "Remove the spaces."
    if not text and variable.type in (*_JAVA_NUMBERS, "date", "datetime"):
        return "A Talend job ignores an empty number or date, and keeps its old value.", "Remove the line, or fill it."
    try:
        ours = typed(text, variable) if text else None
    except BadValue:
        return None  # Evaluation refuses it.
    if variable.type == "bool" and ours is not (text.lower() == "true"):
        return "A Talend job reads this Boolean as false.", "Write true or false."
    if variable.type in _JAVA_NUMBERS and not re.fullmatch(_JAVA_NUMBERS[variable.type], text):
        return "A Talend job cannot read this number, and keeps its old value.", "Write only the number, as in 1234."
    return None
