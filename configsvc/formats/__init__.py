"""Write a context for its real reader, and read the files of values that a runner loads.

What is written reads back exactly, or is refused with every variable in the way. No problem quotes a value.
A format's module is imported when it is first used, since every job pays for start-up.
"""

from collections.abc import Mapping
from importlib import import_module
from pathlib import PurePath
from types import ModuleType
from typing import NamedTuple

from configsvc.formats.loading import Findings, text_of
from configsvc.formats.writing import WriteOptions, Writer, render
from configsvc.model.definitions import Assignment
from configsvc.model.problems import BadValue, Problem, Refusal, suggest
from configsvc.model.values import Value

__all__ = ["READABLE", "WRITABLE", "WriteOptions", "format_for", "read", "write"]


class _Format(NamedTuple):
    extensions: tuple[str, ...] = ()
    writable: bool = True
    """Its module has `writer()`, which gives a Writer."""
    readable: bool = False
    """Its module has `read(text, findings)`."""
    separated: bool = False
    """Both also take a `separator`."""


_FORMATS = {
    "properties": _Format((".properties",), readable=True),
    "json": _Format((".json",), readable=True),
    "yaml": _Format((".yaml", ".yml")),
    "shell": _Format((".sh",)),
    "powershell": _Format((".ps1",)),
    "dotenv": _Format((".env",), readable=True),
    "docker": _Format(),
    "talend": _Format(readable=True, separated=True),
    "csv": _Format((".csv", ".tsv"), writable=False, readable=True, separated=True),
}
WRITABLE = tuple(name for name, format in _FORMATS.items() if format.writable)
READABLE = tuple(name for name, format in _FORMATS.items() if format.readable)
_AS_IS = WriteOptions()


def format_for(file_name: str) -> str:
    """The format in which to write a file of this name."""
    return _by_name(file_name, WRITABLE) or "properties"


def write(format: str, values: Mapping[str, Value], options: WriteOptions = _AS_IS) -> bytes:
    """The values, secrets included, sorted by the names that they are written under."""
    try:
        writer: Writer = _module(format, WRITABLE).writer(**_separator(format, options.separator, WRITABLE))
    except BadValue as failure:
        raise Refusal(failure.problem) from None
    return render(writer, values, options)


def read(
    content: bytes, file: str, format: str | None = None, separator: str | None = None
) -> tuple[list[Assignment], list[Problem]]:
    """A loaded file's values, one for each name in the order of the file, and the warnings. Errors are a Refusal."""
    format = format or _by_name(file, READABLE) or "talend"
    findings = Findings(file)
    try:
        _module(format, READABLE).read(text_of(content), findings, **_separator(format, separator, READABLE))
    except BadValue as failure:
        findings.report(failure.problem)
    return findings.result()


def _by_name(file_name: str, among: tuple[str, ...]) -> str | None:
    name = PurePath(file_name).name.lower()
    by_extension = (format for format in among if name.endswith(_FORMATS[format].extensions))
    return next(by_extension, "dotenv" if name.startswith(".env.") else None)


def _module(format: str, among: tuple[str, ...]) -> ModuleType:
    if format not in among:
        raise BadValue("unknown-format", f'There is no format "{format}" for this.', suggest(format, among))
    return import_module(f"{__name__}.{format}")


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
