"""Write a context for its real reader, and read the files of values that a runner loads.

What is written reads back exactly, or is refused with every variable in the way. No problem quotes a value.
A format's module is imported when it is first used, since every job pays for start-up.
"""

import re
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import PurePath
from types import ModuleType
from typing import NamedTuple

from configsvc.formats.loading import Findings, is_tab_separated, text_of
from configsvc.formats.writing import WriteOptions, Writer, render
from configsvc.model.definitions import Assignment
from configsvc.model.problems import BadValue, Problem, Refusal, suggest
from configsvc.model.values import Value

__all__ = ["READABLE", "WRITABLE", "WriteOptions", "format_for", "loaded_as", "read", "warnings", "write"]


class _Format(NamedTuple):
    extensions: tuple[str, ...] = ()
    writable: bool = True
    """Its module has `writer()`, which gives a Writer."""
    readable: bool = False
    """Its module has `read(text, findings)`."""
    separated: bool = False
    """Both also take a `separator`."""
    marked_for: str | None = None
    """The reader to which a first-line comment sends a file whose name would pick another."""
    allows: bool = False
    """Its `writer` takes `allow`."""
    substitutes: bool = False
    """Its reader expands references, and `writer` takes `raw`."""


_FORMATS = {
    "properties": _Format((".properties",), readable=True, marked_for="properties"),
    "json": _Format((".json",), readable=True),
    "yaml": _Format((".yaml", ".yml")),
    "shell": _Format((".sh",)),
    "powershell": _Format((".ps1",)),
    "dotenv": _Format((".env",), readable=True, marked_for="dotenv"),
    "docker": _Format(marked_for="talend"),
    "talend": _Format(readable=True, separated=True),
    "talend-properties": _Format(marked_for="properties"),
    "talend-args": _Format(allows=True),
    "kettle": _Format(substitutes=True),
    "hop": _Format(substitutes=True),
    "csv": _Format((".csv", ".tsv"), writable=False, readable=True, separated=True),
}
WRITABLE = tuple(name for name, format in _FORMATS.items() if format.writable)
READABLE = tuple(name for name, format in _FORMATS.items() if format.readable)
_AS_IS = WriteOptions()
_MARK = "# Written by ctx in the {} format\n"


def format_for(file_name: str) -> str:
    """The format in which to write a file of this name."""
    if PurePath(file_name).name.lower().endswith("kettle.properties"):
        return "kettle"
    return _by_name(file_name, WRITABLE) or "properties"


def loaded_as(file_name: str) -> str:
    """The format in which to read a file of this name, unless its content tells."""
    return _by_name(file_name, READABLE) or "talend"


def write(
    format: str, values: Mapping[str, Value], options: WriteOptions = _AS_IS, file_name: str | None = None
) -> bytes:
    """The values, secrets included, sorted by the names that they are written under."""
    try:
        module = _module(format, WRITABLE)
        raw = {"raw": options.raw} if _FORMATS[format].substitutes else {}
        allow = {"allow": options.allow} if _FORMATS[format].allows else {}
        writer: Writer = module.writer(**_separator(format, options.separator, WRITABLE), **raw, **allow)
    except BadValue as failure:
        raise Refusal(failure.problem) from None
    reader = _FORMATS[format].marked_for
    mark = _MARK.format(format) if reader and file_name and loaded_as(file_name) != reader else ""
    return mark.encode() + render(writer, values, options)


def warnings(format: str, values: Mapping[str, Value], options: WriteOptions = _AS_IS) -> list[Problem]:
    """What a person should know about values that `write` took."""
    if options.raw or not _FORMATS[format].substitutes:
        return []
    from configsvc.formats.substitution import escape_warnings

    return escape_warnings(values.values())


def read(
    content: bytes,
    file: str,
    format: str | None = None,
    separator: str | None = None,
    is_variable: Callable[[str], bool] = lambda _: False,
    code_page: str | None = None,
) -> tuple[list[Assignment], list[Problem]]:
    """A loaded file's values, one for each name in the order of the file, and the warnings. Errors are a Refusal.

    Only `is_variable` can tell a table of two columns with its names across the top from one with them down the side.
    It also decides which warnings have the code `VALUE_LOST`.
    """
    findings = Findings(file, is_variable)
    try:
        text = text_of(content, findings.report, code_page)
        format, separator = _reading(text, file, format, separator)
        _module(format, READABLE).read(text, findings, **_separator(format, separator, READABLE))
    except BadValue as failure:
        findings.report(failure.problem)
    return findings.result()


def _reading(text: str, file: str, format: str | None, separator: str | None) -> tuple[str, str | None]:
    for name, written in _FORMATS.items():
        if written.marked_for and text.startswith(_MARK.format(name)):
            if format not in (None, written.marked_for):
                message = f"The file's first line says that it is in the {name} format, not {format}."
                raise BadValue("wrong-format", message, f"Write it again with --format {format}, or load it as it is.")
            return written.marked_for, separator
    if format is None and separator is None and loaded_as(file) == "talend" and is_tab_separated(text):
        return "csv", "\t"
    return format or loaded_as(file), separator


def _by_name(file_name: str, among: tuple[str, ...]) -> str | None:
    name = PurePath(file_name).name.lower()
    if short := re.fullmatch(r".{1,6}~\d+\.(pro|jso)", name):  # Windows' 8.3 names, which a batch file's %~s1 gives.
        return "properties" if short[1] == "pro" else "json"
    by_extension = (format for format in among if name.endswith(_FORMATS[format].extensions))
    return next(by_extension, "dotenv" if name.startswith(".env.") else None)


def _module(format: str, among: tuple[str, ...]) -> ModuleType:
    if format not in among:
        raise BadValue("unknown-format", f'There is no format "{format}" for this.', suggest(format, among))
    return import_module(f"{__name__}.{format.replace('-', '_')}")


def _separator(format: str, separator: str | None, among: tuple[str, ...]) -> dict[str, str]:
    if separator is None:
        return {}
    if not _FORMATS[format].separated:
        others = " or ".join(name for name in among if _FORMATS[name].separated)
        hint = f"Leave `separator` out, or use the {others} format."
        raise BadValue("bad-separator", f"The {format} format takes no separator.", hint)
    if not separator or not separator.replace("\t", " ").isprintable():
        raise BadValue(
            "bad-separator", "The separator is empty or not printable.", "Give a `separator` such as ; or =."
        )
    return {"separator": separator}
