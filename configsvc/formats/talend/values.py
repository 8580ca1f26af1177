"""Convert values to the text that Talend jobs read, and parse such text as a job does.

A job does not fail on a bad name or value, so those are refused here.
"""

import re
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

from configsvc.model.data import Data, as_text
from configsvc.model.problems import BadValue

NULL_MARKER = "<TALEND_NULL>"
JAVA_BITS = {"Byte": 8, "Short": 16, "Integer": 32, "Long": 64}
JAVA_DECIMAL = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_CIPHERTEXT = re.compile(r"enc:[a-z.]+\.encryption\.key[^:]*:|ENC:\[.*\]\Z")
_JAVA_LONG = range(-(2**63), 2**63)
_JAVA_KEYWORD = re.compile(
    "_|abstract|assert|boolean|break|byte|case|catch|char|class|const|continue|default|do|double|else|enum|extends"
    "|false|final|finally|float|for|goto|if|implements|import|instanceof|int|interface|long|native|new|null|package"
    "|private|protected|public|return|short|static|strictfp|super|switch|synchronized|this|throw|throws|transient"
    "|true|try|void|volatile|while"
)
PASSWORDS = ("id_Password", "Password")
_BITS = {f"id_{kind}": bits for kind, bits in JAVA_BITS.items()}
_TYPES = {
    **dict.fromkeys(_BITS, "int"),
    **dict.fromkeys(("id_Float", "id_Double", "id_BigDecimal"), "decimal"),
    "id_Boolean": "bool",
    "id_Date": "datetime",
}
_ONLY_FOR_JAVA = re.compile(r"[+-]?(NaN|Infinity|0[xX][0-9a-fA-F.]+[pP][+-]?[0-9]+[fFdD]?)")
_BLANKS = "".join(map(chr, range(33)))
_DEFAULT_PATTERN = "yyyy-MM-dd HH:mm:ss"
_FIELDS = {"yyyy": "year", "MM": "month", "dd": "day", "HH": "hour", "mm": "minute", "ss": "second"}


class Read(NamedTuple):
    """The text that a Talend job ends up with, or None for null."""

    text: str | None
    warning: str = ""
    """Why that may not be what the author intended."""


def is_ciphertext(text: str) -> bool:
    return bool(_CIPHERTEXT.match(text))


def java_name(name: str) -> str:
    """Return the name. Raises BadValue if it is not a valid Java identifier."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or _JAVA_KEYWORD.fullmatch(name):
        message = f'"{name}" cannot name a Talend variable. Use an ASCII Java identifier that is not a keyword.'
        raise BadValue("unwritable-name", message, "Rename the variable, or use the properties format.")
    return name


def java_text(format: str, data: Data) -> str:
    """Return a value's text for a Talend format. Raises BadValue if a job would misread it."""
    if isinstance(data, int) and data not in _JAVA_LONG:
        raise _cannot_carry(format, "a whole number beyond Java's long", "Make it a decimal, for a BigDecimal")
    text = _datetime_text(format, data) if isinstance(data, date) else as_text(data)
    if text == NULL_MARKER:
        raise _cannot_carry(format, "Talend's marker for null, which some jobs read as text", "Give the real value")
    if is_ciphertext(text):
        raise _cannot_carry(format, "a password that Talend encrypted", "Refer to the real password")
    return text


def _datetime_text(format: str, day: date) -> str:
    moment = day if isinstance(day, datetime) else datetime.combine(day, time())
    if moment.microsecond:
        raise _cannot_carry(format, "a fraction of a second", "Give whole seconds")
    return (_to_local_time(format, moment) if moment.tzinfo else moment).isoformat(" ")


def _to_local_time(format: str, moment: datetime) -> datetime:
    try:
        local = moment.astimezone().replace(tzinfo=None)
        # If the clock shows a time twice, Java chooses the second.
        as_java_reads_it = local.replace(fold=1).timestamp()
    except (OverflowError, OSError, ValueError):
        raise _cannot_carry(format, "a time outside this machine's calendar", "Give it without a zone") from None
    if as_java_reads_it != moment.timestamp():
        raise _cannot_carry(
            format, "a time that the local clock repeats when it is put back", "Run ctx and the job in UTC"
        )
    return local


def _cannot_carry(format: str, what: str, remedy: str) -> BadValue:
    return BadValue("unwritable-value", f"The {format} format cannot carry {what}.", f"{remedy}.")


def our_type(talend_type: str) -> str:
    """Map a Talend type to a configsvc type."""
    return _TYPES.get(talend_type, "string")


def is_null(text: str, is_text: bool) -> bool:
    return text == NULL_MARKER or (not is_text and text in ("", "null"))


def parse_as_job(talend_type: str, text: str) -> Read:
    """Parse the text in a context file as a job does. Forms that only Java can parse are left for Java to read."""
    if text == NULL_MARKER or (talend_type in PASSWORDS and not text):
        return Read(None)
    if talend_type == "id_Character":
        return Read(text[:1])
    kind = our_type(talend_type)
    if kind == "string":
        return Read(text)
    if kind == "bool":
        is_true = text.lower() in ("true", "1")
        is_plain = is_true or text.lower() in ("false", "0", "", "null")
        return Read("true" if is_true else "false", "" if is_plain else "A job reads this Boolean as false.")
    if is_null(text, is_text=False):
        return Read(None)
    read = _PARSERS[kind](talend_type, text)
    return Read(read, "" if read else f"A job cannot read this as {talend_type.removeprefix('id_')}, and gets null.")


def _parse_integer(talend_type: str, text: str) -> str | None:
    found = re.fullmatch(r"([+-]?)0*([0-9]{1,19})", text)
    bound = 2 ** (_BITS[talend_type] - 1)
    return str(number) if found and -bound <= (number := int(found[1] + found[2])) < bound else None


def _parse_decimal(talend_type: str, text: str) -> str | None:
    is_exact = talend_type == "id_BigDecimal"
    text = text if is_exact else text.strip(_BLANKS)
    found = re.fullmatch(f"({JAVA_DECIMAL}){'' if is_exact else '[fFdD]?'}", text)
    if not found:
        return text if not is_exact and _ONLY_FOR_JAVA.fullmatch(text) else None
    try:
        number = Decimal(found[1])
    except InvalidOperation:
        return text
    return f"{number:f}" if abs(number.adjusted()) < 400 else text


def _parse_datetime(_talend_type: str, text: str) -> str | None:
    pattern, value = text.split(";", 1) if ";" in text else (_DEFAULT_PATTERN, text)
    if value in ("", "null"):
        return None
    expression = _date_regex(pattern or _DEFAULT_PATTERN)
    found = expression and re.match(expression, value)
    if not found:
        # Java may still parse it: as epoch milliseconds, with a pattern that has words or zones, or leniently.
        is_unparsable = pattern == _DEFAULT_PATTERN and not value.isdigit() and value.count(":") < 2
        return None if is_unparsable else text
    field = {"year": 1970, "month": 1, "day": 1} | {name: int(digits) for name, digits in found.groupdict().items()}
    try:
        year, month, day, hour, minute, second = (field.get(name, 0) for name in _FIELDS.values())
        return datetime(year, month, day, hour, minute, second).isoformat(" ")
    except ValueError:
        return text


def date_format(text: str) -> str | None:
    """Convert a date's own pattern to strptime syntax. A job also uses that pattern for its implicit load."""
    pattern, separator, _ = text.partition(";")
    # With the day between year and month, the imported values themselves would be misread.
    if not separator or pattern == _DEFAULT_PATTERN or not _date_regex(pattern) or re.match(r"yyyy\W?dd", pattern):
        return None
    codes = dict(zip(_FIELDS, ("%Y", "%m", "%d", "%H", "%M", "%S"), strict=True))
    pieces = re.finditer(r"'([^']+)'|([A-Za-z])\2*|.", pattern)
    return "".join(codes.get(piece[0]) or (piece[1] or piece[0]).replace("%", "%%") for piece in pieces) or None


def _date_regex(pattern: str) -> str | None:
    """Convert a SimpleDateFormat pattern to a regular expression. Return None unless all its fields are numeric."""
    parts, unused = [], dict(_FIELDS)
    for piece in re.finditer(r"'([^']+)'|([A-Za-z'])\2*|.", pattern):
        if not piece[2]:
            parts.append(re.escape(piece[1] or piece[0]))
        elif piece[0] in unused:
            parts.append(f"(?P<{unused.pop(piece[0])}>[0-9]{{{len(piece[0])}}})")
        else:
            return None
    return "".join(parts) + "(?![0-9])"


_PARSERS: dict[str, Callable[[str, str], str | None]] = {
    "int": _parse_integer,
    "decimal": _parse_decimal,
    "datetime": _parse_datetime,
}
