"""The one grammar of a Vault reference: `MOUNT/PATH#KEY`.

What passes names one secret however it is later put in a URL. No refusal quotes the text, which could be a password
pasted in the wrong place.
"""

import re

from configsvc.model.problems import BadValue

_EXAMPLE = "Write MOUNT/PATH#KEY, as in secret/prod/hr#password."


def split_target(target: str) -> tuple[str, str]:
    """The path and the key. They part at the last `#`, so a path may hold one and a key may not."""
    path, mark, key = target.rpartition("#")
    if re.search(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]", target):
        raise _bad("holds a line break or another control character", _EXAMPLE)
    if "${" in target:
        hint = "Its path is fixed text: give each environment or customer its own reference."
        raise _bad("cannot use `${...}`", hint)
    if not mark or not key.strip():
        raise _bad("names no key", _EXAMPLE)
    if path != path.strip() or key != key.strip():
        raise _bad("has a space at either end or beside its `#`", _EXAMPLE)
    segments = path.split("/")
    if len(segments) < 2:
        raise _bad("needs a mount and a path before its `#`", _EXAMPLE)
    if {"", ".", ".."} & set(segments):
        raise _bad("has an empty, `.` or `..` segment in its path", _EXAMPLE)
    return path, key


def _bad(fault: str, hint: str) -> BadValue:
    return BadValue("bad-vault-reference", f"The Vault reference {fault}.", hint)
