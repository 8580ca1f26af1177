"""From an item's text to the text that Studio builds into a job."""

import re

from configsvc.formats.talend_reading import Read
from configsvc.formats.talend_values import is_ciphertext

# Each is replaced throughout before the next, which is why a quoted C:\\new gains a line feed.
_ESCAPES = {"\\n": "\n", "\\b": "\b", "\\f": "\f", "\\r": "\r", "\\t": "\t", '\\"': '"', "\\\\": "\\"}


def as_built(written: str) -> Read:
    """What Studio puts in a built job's file for this text of an item."""
    if len(written) < 2:
        return Read(written)
    if not (written[0] == written[-1] and written[0] in "\"'"):
        text = written.removeprefix('"').removesuffix('"')
        return Read(text, "Studio drops the quote at one end of this value." if text != written else "")
    text = written[1:-1]
    is_path = re.search(r"(?<!\\)(\\\\)+[nbfrt]|\A[A-Za-z]:\\[nbfrt]", text)
    for escape, character in _ESCAPES.items():
        text = text.replace(escape, character)
    if "\\u" in text:
        units = re.sub(r"\\u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), text)
        text = units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return Read(text, "Inside quotes, Studio makes a control character of a backslash here." if is_path else "")


def is_encrypted(text: str, is_password: bool, is_built: bool) -> bool:
    """An item holds every password encrypted. A built file may have been given a clear one since."""
    if is_ciphertext(text):
        return True
    return is_password and bool(re.fullmatch(r"([0-9a-f]{16})+", text) if is_built else text)
