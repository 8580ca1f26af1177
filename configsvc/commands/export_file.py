"""Protect the file that `ctx export -o` replaces from being overwritten in the wrong format or losing entries.

A file that ctx wrote is always replaced, unless someone has added a name to it since.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from configsvc.formats import registry as formats
from configsvc.model import limits
from configsvc.model.encoding import decode_for_search
from configsvc.model.problems import Problem, Refusal

_MARKER = re.compile(rb"^# ctx export: ([\w-]+) (\w{12})\r?$", re.MULTILINE)
_NAME = re.compile(rb"^[ \t]*([^\s#!=:]+)", re.MULTILINE)
_PROPERTIES = ("properties", "talend-properties", "kettle")
_EXPORTED_HOP = re.compile(rb'\{"variables": \[(\n  \{"name": "[^\n]*, "description": ""\},?)*\n\]\}\n')


def format_of(file: Path) -> str:
    """Choose a format for a file when none was given. A built Talend job needs its own date notation."""
    format = formats.format_for(file.name)
    if format != "properties" or not _is_in_contexts_folder(file):
        return format
    content = _content(file)
    if marker := _MARKER.search(content):
        return "talend-properties" if marker[1] == b"talend-properties" else format
    return "talend-properties" if content or re.search(r"_\d+_\d+$", file.absolute().parent.parent.name) else format


def with_marker(file: Path, format: str, content: bytes) -> bytes:
    """Append a comment that marks the file as written by ctx, if a later export would otherwise protect it."""
    if format not in _PROPERTIES or not _reader(file, format):
        return content
    return content + f"# ctx export: {format} {_names_digest(content)}\n".encode()


def refuse_loss(file: Path, format: str, is_chosen: bool, names: Iterable[str]) -> None:
    """Raise Refusal if replacing the file would lose entries. `names` are the names about to be written."""
    content, reader, known = _content(file), _reader(file, format), set(names)
    if "variables" not in known and _is_hop(content, file):
        if not is_chosen:
            message = f"It is a Hop environment file, and Hop would find no variables in the {format} format."
            raise Refusal(Problem("wrong-format", message, "Add --format hop.", str(file)))
        reader = "hop" if format == "hop" and not _EXPORTED_HOP.fullmatch(content) else None
    marker = _MARKER.search(content)
    if not content or not reader or (marker and marker[2].decode() == _names_digest(content)):
        return
    if lost := _lost_names(file, content, reader, known):
        message = f"The file sets {', '.join(lost)}, which this context lacks. Jobs would lose them."
        hint = "Export a context that has them (for Talend, the whole --job), or remove the file first."
        raise Refusal(Problem("partial-file", message, hint, str(file)))


def _reader(file: Path, format: str) -> str | None:
    if format == "talend-properties" or _is_in_contexts_folder(file):
        return "talend"
    return "kettle" if "kettle" in (format, formats.format_for(file.name)) else None


def _is_in_contexts_folder(file: Path) -> bool:
    return file.suffix.lower() == ".properties" and file.absolute().parent.name.lower() == "contexts"


def _names_digest(content: bytes) -> str:
    from hashlib import sha256

    return sha256(b"\n".join(_NAME.findall(content))).hexdigest()[:12]


def _content(file: Path) -> bytes:
    try:
        if not file.is_file():
            return b""
        with file.open("rb") as opened:
            return opened.read(16 * limits.MIB)
    except OSError:
        problem = Problem("unreadable-file", "The file to replace cannot be read.", "Remove it first.", str(file))
        raise Refusal(problem) from None


def _is_hop(content: bytes, file: Path) -> bool:
    if b'"variables"' not in content and b"\0" not in content:  # Avoid loading the decoder for ctx's own output.
        return False
    from configsvc.formats.kettle_hop_settings import parse_document, parse_layer

    try:
        return parse_layer(parse_document(content, str(file), []), str(file)) is not None
    except Refusal:
        return False


def _lost_names(file: Path, content: bytes, reader: str, known: set[str]) -> list[str]:
    from configsvc.commands.shared.context_file import read_context_file
    from configsvc.formats.talend.properties import names_in

    if reader == "talend":
        return sorted(names_in(decode_for_search(content)) - known)
    old = read_context_file(str(file), reader, None, known)
    # A line without a value may be a fragment of a secret that spans several lines.
    return [
        name if not item.line or (item.written not in ("", "=") and not item.is_fragment) else f"line {item.line}"
        for name, item in old.items.items()
        if name not in known and not old.is_empty_engine_setting(name)
    ]
