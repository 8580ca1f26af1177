"""Parse the target of a Vault reference: `MOUNT/PATH#KEY`.

A valid target names the same secret however it is later put in a URL. Errors never quote the text, which could be a
password pasted in the wrong place.
"""

import re

from configsvc.model.problems import BadValue

_EXAMPLE = "Write MOUNT/PATH#KEY, as in secret/prod/hr#password."


def split_target(target: str) -> tuple[str, str]:
    """Split a target into its path and key at the last `#`. A path may contain a `#`, but a key may not."""
    path, mark, key = target.rpartition("#")
    if re.search(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]", target):
        raise _bad_target("holds a line break or another control character", _EXAMPLE)
    if "${" in target:
        hint = "Its path is fixed text: give each environment or customer its own reference."
        raise _bad_target("cannot use `${...}`", hint)
    if not mark or not key.strip():
        raise _bad_target("names no key", _EXAMPLE)
    if path != path.strip() or key != key.strip():
        raise _bad_target("has a space at either end or beside its `#`", _EXAMPLE)
    segments = path.split("/")
    if len(segments) < 2:
        raise _bad_target("needs a mount and a path before its `#`", _EXAMPLE)
    if {"", ".", ".."} & set(segments):
        raise _bad_target("has an empty, `.` or `..` segment in its path", _EXAMPLE)
    return path, key


def _bad_target(fault: str, hint: str) -> BadValue:
    return BadValue("bad-vault-reference", f"The Vault reference {fault}.", hint)
