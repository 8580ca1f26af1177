"""Names and values as every Talend format spells them. A job does not fail on a bad one, so it is refused here."""

import re
from datetime import date, datetime, time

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


def is_ciphertext(text: str) -> bool:
    return bool(_CIPHERTEXT.match(text))


def java_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or _JAVA_KEYWORD.fullmatch(name):
        message = f'"{name}" cannot name a Talend variable: that takes a Java identifier in ASCII, and no keyword.'
        raise BadValue("unwritable-name", message, "Rename the variable, or use the properties format.")
    return name


def spelled(format: str, data: Data) -> str:
    if isinstance(data, int) and data not in _JAVA_LONG:
        raise _cannot_carry(format, "a whole number beyond Java's long", "Make it a decimal, for a BigDecimal")
    text = _moment(format, data) if isinstance(data, date) else as_text(data)
    if text == NULL_MARKER:
        raise _cannot_carry(format, "Talend's marker for null, which some jobs take as text", "Give the real value")
    if is_ciphertext(text):
        raise _cannot_carry(format, "a password that Talend encrypted", "Refer to the real password")
    return text


def _moment(format: str, day: date) -> str:
    moment = day if isinstance(day, datetime) else datetime.combine(day, time())
    if moment.microsecond:
        raise _cannot_carry(format, "a fraction of a second", "Give whole seconds")
    return (_on_the_local_clock(format, moment) if moment.tzinfo else moment).isoformat(" ")


def _on_the_local_clock(format: str, moment: datetime) -> datetime:
    try:
        local = moment.astimezone().replace(tzinfo=None)
        # Of a time that the clock shows twice, Java takes the second.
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
