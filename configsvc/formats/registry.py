"""Write a context for its real reader, and read the files of values that a runner loads.

What is written reads back exactly, or is refused with every variable in the way. No problem quotes a value.
A format's module is imported when it is first used, since every job pays for start-up.
"""

import re
from collections.abc import Mapping
from importlib import import_module
from itertools import accumulate
from json import dumps
from pathlib import PurePath
from types import ModuleType
from typing import NamedTuple

from configsvc.formats.loading import Findings, is_misread, is_tab_separated, text_of
from configsvc.formats.writing import WriteOptions, Writer, render
from configsvc.model.data import from_json
from configsvc.model.definitions import Assignment
from configsvc.model.problems import BadValue, Problem, Refusal, suggest
from configsvc.model.values import Value
from configsvc.model.variables import Variable

__all__ = ["READABLE", "WRITABLE", "WriteOptions", "format_for", "loaded_as", "read", "warnings", "write"]


class _Format(NamedTuple):
    extensions: tuple[str, ...] = ()
    writable: bool = True
    """Its module has `writer()`, which gives a Writer."""
    read_as: str | None = None
    """The format whose reader reads it. Without one, its own module has `read(text, findings)`."""
    separated: bool = False
    """Both also take a `separator`."""
    comments: bool = True
    """A first-line comment can say what the file's name does not."""
    always_marked: bool = False
    """It gets that comment on standard output too, since its files are named as another format's are."""
    os_names: bool = False
    """It writes `_` for `.` and `-` in a name."""
    keeps_cr: bool = False
    """It has no escape for CR."""
    allows: bool = False
    """Its `writer` takes `allow`."""
    substitutes: bool = False
    """Its reader expands references, and `writer` takes `raw`."""


_FORMATS = {
    "properties": _Format((".properties",)),
    "json": _Format((".json",), comments=False),
    "yaml": _Format((".yaml", ".yml")),
    "shell": _Format((".sh",), os_names=True, keeps_cr=True),
    "powershell": _Format((".ps1",), os_names=True),
    "dotenv": _Format((".env",), os_names=True),
    "docker": _Format(os_names=True),
    "compose": _Format(always_marked=True, os_names=True),
    "systemd": _Format(always_marked=True, os_names=True, keeps_cr=True),
    "talend": _Format(separated=True, comments=False),
    "talend-delimited": _Format(read_as="talend", separated=True, comments=False),
    "talend-properties": _Format(read_as="properties"),
    "talend-args": _Format(read_as="json", comments=False, allows=True),
    "kettle": _Format(read_as="properties", substitutes=True),
    "hop": _Format(read_as="json", comments=False, substitutes=True),
    "csv": _Format((".csv", ".tsv"), writable=False, separated=True),
}
WRITABLE = tuple(name for name, format in _FORMATS.items() if format.writable)
READABLE = tuple(name for name, format in _FORMATS.items() if not format.read_as)
_AS_IS = WriteOptions()
_MARK = "# Written by ctx in the "


def format_for(file_name: str) -> str:
    """The format in which to write a file of this name."""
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
    return _mark(format, values, options, file_name).encode() + render(writer, values, options)


def warnings(format: str, values: Mapping[str, Value], options: WriteOptions = _AS_IS) -> list[Problem]:
    """What a person should know about values that `write` took."""
    if format == "talend":
        from configsvc.formats.talend import implicit_load

        return implicit_load.warnings(values.values(), options.separator or ";")
    if options.raw or not _FORMATS[format].substitutes:
        return []
    from configsvc.formats.kettle_hop_substitution import escape_warnings

    return escape_warnings(values.values())


def read(
    content: bytes,
    file: str,
    format: str | None = None,
    separator: str | None = None,
    variables: Mapping[str, Variable] | None = None,
    code_page: str | None = None,
    *,
    environment: str | None = None,
    by_hand: bool = False,
) -> tuple[list[Assignment], list[Problem]]:
    """A loaded file's values, one for each name in the order of the file, and the warnings. Errors are a Refusal.

    `variables` are the context's, by name. A value that an export wrote under another name comes back under its
    variable's, and a line that fails a variable has a warning with the code `VALUE_LOST`. `environment` chooses among
    the parts of a file. `by_hand` says that the user named the file for this one run, so it may use capitals.
    """
    from configsvc.formats.exported_names import refuse_prefixed, spellings

    variables = variables or {}
    findings = Findings(file, variables, environment)
    try:
        text = text_of(content, findings.report, code_page)
        marked, prefix = _marked(text, format)
        format, separator = (marked, separator) if marked else _reading(text, file, format, separator)
        reader = _module(_reader(format), READABLE)
        known = _FORMATS[format]
        if known.keeps_cr:
            text = text_of(content, code_page=code_page, keep_cr=True)
        findings.spellings = spellings(variables, known.os_names, by_hand or bool(prefix), prefix)
        findings.is_exported, findings.is_substituted = bool(marked), known.substitutes
        reader.read(text, findings, **_separator(format, separator, READABLE))
        if environment:
            _refuse_sections(text, findings.replaced)
        if by_hand and not prefix:
            refuse_prefixed(findings.names, variables, known.os_names)
    except BadValue as failure:
        findings.report(failure.problem)
    return findings.result()


def _mark(format: str, values: Mapping[str, Value], options: WriteOptions, file_name: str | None) -> str:
    """The first line that a file needs in order to load back as it was written."""
    known, would_be_misread = _FORMATS[format], any(is_misread(value.variable) for value in values.values())
    # Printed OS variables often go through `eval $(...)` or `env $(...)`, which a comment would break.
    if not known.comments or not (file_name or known.always_marked or (would_be_misread and not known.os_names)):
        return ""
    if options.prefix:
        return f"{_MARK}{format} format with the prefix {dumps(options.prefix)}\n"
    is_told = loaded_as(file_name or "") == (format if known.substitutes else _reader(format))
    return "" if is_told and not would_be_misread else f"{_MARK}{format} format\n"


def _marked(text: str, format: str | None) -> tuple[str | None, str]:
    """The format and the prefix that ctx's comment gives, if it is among those at the top of the file."""
    pattern = rf'{_MARK}([a-z-]+) format(?: with the prefix ("(?:[^"\\]|\\.)*+"))?'.replace(" ", r"\s+")
    mark = re.match(rf"(?:\s|#.*+)*?{pattern}", text)
    if not mark or mark[1] not in WRITABLE:
        return None, ""
    if format not in (None, _reader(mark[1])):
        message = f"The comment at the top of the file says that it is in the {mark[1]} format, not {format}."
        raise BadValue("wrong-format", message, f"Write it again with --format {format}, or load it as it is.")
    return mark[1], str(from_json(mark[2] or '""'))


def _reading(text: str, file: str, format: str | None, separator: str | None) -> tuple[str, str | None]:
    """The formats that take no comment are told by their content, whatever the file's name."""
    named = loaded_as(file)
    if format or separator is not None:
        return format or named, separator
    if re.match(r'\s*(?:\{\s*["}]|\[\s*(?:"--context_param"|\]))', text):
        return "json", None
    # A sheet has name;value lines too, but reads quotes differently.
    if named != "csv" and re.fullmatch(r"(?:\w++;.*\n?)++", text):
        return "talend", None
    return ("csv", "\t") if named == "talend" and is_tab_separated(text) else (named, None)


def _reader(format: str) -> str:
    return (_FORMATS[format].read_as or format) if format in _FORMATS else format


def _refuse_sections(text: str, replaced: list[tuple[int, int]]) -> None:
    """No reader knows an INI file's sections, so the last one's values would win."""
    if replaced:
        section_at = [0, *accumulate(bool(re.fullmatch(r"\s*\[[\w .:-]+\]\s*", line)) for line in text.split("\n"))]
        if found := next((pair for pair in replaced if section_at[pair[0]] != section_at[pair[1]]), None):
            message = f"Lines {found[0]} and {found[1]} give one name different values under different [sections]."
            raise BadValue("ini-sections", message, "Give each section a file of its own, without the heading.")


def _by_name(file_name: str, among: tuple[str, ...]) -> str | None:
    name = PurePath(file_name).name.lower()
    if name.endswith("kettle.properties"):
        return "kettle"
    if short := re.fullmatch(r".{1,6}~\d+\.(pro|jso)", name):  # Windows' 8.3 names, which a batch file's %~s1 gives.
        return "properties" if short[1] == "pro" else "json"
    by_extension = (format for format in among if name.endswith(_FORMATS[format].extensions))
    return next(by_extension, "dotenv" if name.startswith(".env.") else None)


def _module(format: str, among: tuple[str, ...]) -> ModuleType:
    if format not in among:
        raise BadValue("unknown-format", f'There is no format "{format}" for this.', suggest(format, among))
    return import_module(f"{__package__}.{'talend.implicit_load' if format == 'talend' else format.replace('-', '.')}")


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
