"""The `${NAME}`, `${NAME:-default}` and `$NAME` of a dotenv file, as the parts of each value."""

import re

from configsvc.formats.dotenv import BARE_REFERENCE, entries
from configsvc.formats.loading import Findings
from configsvc.formats.os_variables import NAME
from configsvc.importers.placeholders import PLACEHOLDER, OsVariable, Part, Unresolved
from configsvc.model import limits
from configsvc.model.definitions import Name
from configsvc.model.passwords import is_usable_name
from configsvc.model.problems import Refusal

_REFERENCE = re.compile(rf"{PLACEHOLDER}|{BARE_REFERENCE}|\$\(")


def in_dotenv(text: str) -> dict[str, list[Part]]:
    """A name means what a line above gives, and otherwise an OS variable."""
    lines = list(entries(text, Findings("", {})))
    last = {entry.name: entry.line for entry in lines}
    above: dict[str, list[Part]] = {}
    sizes: dict[str, int] = {}
    copied = 0
    for line, own, value, quote in lines:
        parts, end, size = list[Part](), 0, len(value)
        for match in _REFERENCE.finditer(value):
            parts.append(value[end : match.start()])
            end, part = match.end(), _meaning(match, quote, above)
            if isinstance(part, OsVariable) and part.name in above:
                if last[part.name] < line and is_usable_name(part.name):
                    parts.append(Name(part.name))
                    continue
                # A later line gives that name another value, so the present one is written out.
                size, copied = size + sizes[part.name], copied + sizes[part.name]
                if copied > limits.DOCUMENT_BYTES:
                    raise Refusal(limits.too_large("The expanded file", limits.DOCUMENT_BYTES).problem)
                parts += above[part.name]
            else:
                parts.append(part)
        above[own], sizes[own] = [part for part in (*parts, value[end:]) if part], size
    return above


def _meaning(match: re.Match[str], quote: str, above: dict[str, list[Part]]) -> Part:
    inner, bare = match.groups()
    if inner is None:
        if quote == "'":
            return match[0]
        # Passwords hold `$` too, so a name that no line sets counts only in capitals, as a folder of a path.
        starts_a_word = match.start() == 0 or match.string[match.start() - 1] in ":/= "
        is_folder = bare and bare.isupper() and starts_a_word and match.string.startswith("/", match.end())
        return OsVariable(bare) if bare in above or is_folder else Unresolved(match[0])
    name, has_default, default = inner.partition(":-")
    if name not in above and (dashed := re.fullmatch(rf"({NAME})(-)(.*)", inner)):
        name, has_default, default = dashed.groups()
    if not name:
        return default
    if name in above or (re.fullmatch(r"[\w.]+", name) and not _REFERENCE.search(default)):
        return OsVariable(name, default if has_default else None)
    return Unresolved(match[0])
