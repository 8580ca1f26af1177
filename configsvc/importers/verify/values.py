"""Compare one value of the source with the workspace's, by the text that a job would get."""

import re
from datetime import date
from enum import StrEnum

from configsvc.formats.kettle_hop_substitution import escaped
from configsvc.formats.talend.values import java_text, parse_as_job
from configsvc.importers.verify.expected import Expected
from configsvc.importers.writer.secrets import passwords
from configsvc.model.data import as_text
from configsvc.model.passwords import UNKNOWN_PART
from configsvc.model.problems import BadValue
from configsvc.model.types import typed
from configsvc.model.values import Value
from configsvc.model.variables import Variable
from configsvc.review.patterns import Pattern, matches

_TALEND_TYPES = {
    "int": "id_Long",
    "port": "id_Long",
    "decimal": "id_BigDecimal",
    "bool": "id_Boolean",
    "date": "id_Date",
    "datetime": "id_Date",
}


class Outcome(StrEnum):
    SAME = "same"
    UNREAD = "unread"
    """The workspace has a reference, and whatever text surrounds it is the same."""
    CHANGED = "changed"
    NOT_SECRET = "not-secret"


def compare_value(expected: Expected, value: Value, pattern: Pattern, engine: str) -> Outcome:
    """Compare a valid value. `pattern` has its known parts, in case it is computed from a reference."""
    has_text = bool(expected.text) or expected.value.is_needed
    if not value.known:
        if value.definition is None and not value.variable.per_customer:  # It is a parameter without a value.
            return Outcome.CHANGED if has_text else Outcome.SAME
        if expected.variable.secret and has_text and not value.secret:
            return Outcome.NOT_SECRET
        if not has_text:
            return Outcome.CHANGED
        return Outcome.UNREAD if expected.value.is_needed or _fits(expected, pattern) else Outcome.CHANGED
    ours = job_text(value, expected, engine)
    if expected.value.is_needed:
        return Outcome.NOT_SECRET if ours and not value.secret else Outcome.CHANGED
    is_same = ours == expected.text or (engine == "talend" and _is_read_alike(expected, value, ours))
    return Outcome.SAME if is_same else Outcome.CHANGED


def job_text(value: Value, expected: Expected, engine: str) -> str | None:
    """Return the text that an export gives the engine for a known value, or None for null."""
    if (data := value.reveal()) is None:
        return None
    if engine == "talend" and isinstance(data, date):
        try:
            return java_text(engine, data)
        except BadValue:
            pass
    # Without `raw`, the engine does not expand what it expands in the source.
    return escaped(as_text(data)) if expected.variable.raw and not value.variable.raw else as_text(data)


def _is_read_alike(expected: Expected, value: Value, ours: str | None) -> bool:
    """Return whether a Talend job gets the workspace's value from the source's text, although the two texts differ."""
    variable, text = value.variable, expected.text
    if text is None:
        return False
    if expected.variable.type == "datetime":
        try:
            return value.reveal() == typed(text, Variable("", type="datetime", format=expected.variable.format))
        except BadValue:
            return False
    # A build without its items has no types, so the workspace's say how the job reads its files.
    if expected.variable.type != "string" or not (expected.value.file or "").endswith(".properties"):
        return False
    talend_type = "id_Password" if variable.secret else _TALEND_TYPES.get(variable.type, "id_String")
    return parse_as_job(talend_type, text).text == ours


def _fits(expected: Expected, pattern: Pattern) -> bool:
    """Return whether the source's text has the pattern's parts, and nothing but its passwords between them."""
    if not matches(expected.text or "", pattern):
        return False
    if not any(pattern):
        return True
    masked = expected.text_without_secrets
    for start, end in reversed(passwords(masked)):
        masked = masked[:start] + UNKNOWN_PART + masked[end:]
    theirs, ours = (re.split(f"{UNKNOWN_PART}+", text) for text in (masked, UNKNOWN_PART.join(pattern)))
    # With more references than the source has passwords, some stand for ordinary text.
    return len(ours) > len(theirs) or sum(map(len, ours)) >= sum(map(len, theirs)) or len(theirs) == 1
