"""Read a database URL argument. Other users can see a process's arguments, so it may also be given indirectly."""

import sys
from collections.abc import Mapping

from configsvc.model.database_url import MAX_URL_LENGTH
from configsvc.model.encoding import decode
from configsvc.model.problems import BadValue


def read_url_argument(source: str, environ: Mapping[str, str]) -> str:
    """Return the URL from standard input for `-`, from an OS variable for `env:NAME`, or else the argument itself."""
    if source == "-":
        text, where = decode(sys.stdin.buffer.read(4 * MAX_URL_LENGTH)), "Standard input"
    elif source.startswith("env:"):
        name = source.removeprefix("env:")
        # With env:$NAME by mistake, the name is the URL.
        text, where = environ.get(name, ""), f"The OS variable {name if name.isidentifier() else 'after env:'}"
    else:
        text, where = source, "The argument"
    if not text.strip():
        raise BadValue("bad-url", f"{where} holds no database URL.", "Give the URL itself, - or env:NAME.")
    text = text.strip()
    return text[1:-1] if text[0] == text[-1] and text[0] in "\"'" else text
