"""The table of file formats, and the functions that write and read any of them.

What is written reads back exactly, or is refused with a problem for each variable that prevents it. No problem quotes a
value. A format's module is imported on first use, to keep start-up fast.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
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


class _Format(NamedTuple):
    module: str
    """The module that implements it, relative to this package."""
    extensions: tuple[str, ...] = ()
    writable: bool = True
    """Whether its module has `writer()`, which returns a Writer."""
    read_as: str | None = None
    """The format whose reader reads it. If None, its own module has `read(text, findings)`."""
    takes_separator: bool = False
    """Whether `writer` and `read` take a `separator`."""
    comments: bool = True
    """Whether a comment on the first line can name the format, where the file's name does not."""
    always_commented: bool = False
    """Whether it gets that comment on standard output too, because its files are named like another format's."""
    os_names: bool = False
    """Whether it writes `_` for `.` and `-` in a name."""
    keeps_cr: bool = False
    """Whether it writes CR literally, because it has no escape for it."""
    takes_allow: bool = False
    """Whether its `writer` takes `allow`."""
    substitutes: bool = False
    """Whether the program that reads it expands references. Its `writer` then takes `raw`."""
    whole: bool = False
    """Whether its module has `document(values, options)` in place of `writer()`."""
    verbatim: bool = False
    """Whether it has no escapes at all, so that a file with LF line endings is read without any clean-up."""


_FORMATS = {
    "properties": _Format("properties", (".properties",)),
    "json": _Format("json", (".json",), comments=False),
    "yaml": _Format("yaml", (".yaml", ".yml")),
    "shell": _Format("shell", (".sh",), os_names=True, keeps_cr=True),
    "powershell": _Format("powershell", (".ps1",), os_names=True),
    "dotenv": _Format("dotenv", (".env",), os_names=True),
    "docker": _Format("docker", os_names=True),
    "compose": _Format("compose", always_commented=True, os_names=True),
    "systemd": _Format("systemd", always_commented=True, os_names=True, keeps_cr=True),
    "kubernetes": _Format("kubernetes", always_commented=True, os_names=True, whole=True),
    "github-env": _Format("github_env", comments=False, os_names=True, verbatim=True),
    "dbt": _Format("dbt", read_as="yaml"),
    "talend": _Format("talend.implicit_load", takes_separator=True, comments=False),
    "talend-delimited": _Format("talend.delimited", read_as="talend", takes_separator=True, comments=False),
    "talend-properties": _Format("talend.properties", read_as="properties"),
    "talend-args": _Format("talend.args", read_as="json", comments=False, takes_allow=True),
    "kettle": _Format("kettle", read_as="properties", substitutes=True),
    "hop": _Format("hop", read_as="json", comments=False, substitutes=True),
    "spark": _Format("spark", always_commented=True, whole=True),
    "csv": _Format("csv", (".csv", ".tsv"), writable=False, takes_separator=True),
}
WRITABLE = tuple(name for name, format in _FORMATS.items() if format.writable)
READABLE = tuple(name for name, format in _FORMATS.items() if not format.read_as)
_DEFAULT_OPTIONS = WriteOptions()
_COMMENT_START = "# Written by ctx in the "
_MANIFEST_LINES = (r"apiVersion:\W+v1", r"kind:\W+(?:ConfigMap|Secret|List)")


def format_for(file_name: str) -> str:
    """Choose the format for writing a file with this name."""
    return _format_by_file_name(file_name, WRITABLE) or "properties"


def loaded_as(file_name: str) -> str:
    """Choose the format for reading a file with this name. The file's content can override this."""
    return _format_by_file_name(file_name, READABLE) or "talend"


def write(
    format: str, values: Mapping[str, Value], options: WriteOptions = _DEFAULT_OPTIONS, file_name: str | None = None
) -> bytes:
    """Render the values, including secrets, sorted by the names that they are written under."""
    try:
        module = _module(format, WRITABLE)
        if _FORMATS[format].whole:
            _separator(format, options.separator, WRITABLE)
            document: str = module.document(values, options)
            return (_format_comment(format, values, options, file_name) + document).encode()
        raw = {"raw": options.raw} if _FORMATS[format].substitutes else {}
        allow = {"allow": options.allow} if _FORMATS[format].takes_allow else {}
        writer: Writer = module.writer(**_separator(format, options.separator, WRITABLE), **raw, **allow)
    except BadValue as failure:
        raise Refusal(failure.problem) from None
    return _format_comment(format, values, options, file_name).encode() + render(writer, values, options)


def warnings(format: str, values: Mapping[str, Value], options: WriteOptions = _DEFAULT_OPTIONS) -> list[Problem]:
    """Return the warnings about values that `write` accepted."""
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
    """Return a file's values, one for each name in file order, and the warnings. Errors raise Refusal.

    `variables` are the context's, keyed by name. A value that an export wrote under another name is returned under its
    variable's name, and a line that loses a variable's value gets a `VALUE_LOST` warning. `environment` selects the
    Spring profile. `by_hand` means that the user named the file for this run, so its names may be in upper case.
    """
    from configsvc.formats.exported_names import exported_names, refuse_prefixed

    variables = variables or {}
    findings = Findings(file, variables, environment)
    try:
        text = text_of(content, findings.report, code_page)
        declared_format, prefix = _parse_format_comment(text, format)
        format, separator = (
            (declared_format, separator) if declared_format else _detect_format(text, file, format, separator)
        )
        reader = _module(_reader(format), READABLE)
        known = _FORMATS[format]
        if known.keeps_cr:
            text = text_of(content, code_page=code_page, keep_cr=True)
        if known.verbatim and re.match(rb"\w+(?:=|<<)[^\r\n]*\n", content):
            with suppress(UnicodeError):
                text = content.decode()
        findings.exported_names = exported_names(variables, known.os_names, by_hand or bool(prefix), prefix)
        findings.is_exported, findings.is_substituted = bool(declared_format), known.substitutes
        reader.read(text, findings, **_separator(format, separator, READABLE))
        if environment:
            _refuse_sections(text, findings.replaced)
        if by_hand and not prefix:
            refuse_prefixed(findings.names, variables, known.os_names)
    except BadValue as failure:
        findings.report(failure.problem)
    return findings.result()


def _format_comment(format: str, values: Mapping[str, Value], options: WriteOptions, file_name: str | None) -> str:
    """Return the comment that a file needs on its first line to load back as it was written, if any."""
    known, would_be_misread = _FORMATS[format], any(is_misread(value.variable) for value in values.values())
    # Printed OS variables often go through `eval $(...)` or `env $(...)`, which a comment would break.
    if not known.comments or not (file_name or known.always_commented or (would_be_misread and not known.os_names)):
        return ""
    if options.prefix:
        return f"{_COMMENT_START}{format} format with the prefix {dumps(options.prefix)}\n"
    name_is_enough = loaded_as(file_name or "") == (format if known.substitutes else _reader(format))
    return "" if name_is_enough and not would_be_misread else f"{_COMMENT_START}{format} format\n"


def _parse_format_comment(text: str, format: str | None) -> tuple[str | None, str]:
    """Return the format and the prefix from ctx's comment, if it is among the comments at the top of the file."""
    pattern = rf'{_COMMENT_START}([a-z-]+) format(?: with the prefix ("(?:[^"\\]|\\.)*+"))?'.replace(" ", r"\s+")
    comment = re.match(rf"(?:\s|#.*+)*?{pattern}", text)
    if not comment or comment[1] not in WRITABLE:
        return None, ""
    if format not in (None, _reader(comment[1])):
        message = f"The comment at the top of the file says that it is in the {comment[1]} format, not {format}."
        raise BadValue("wrong-format", message, f"Write it again with --format {format}, or load it as it is.")
    return comment[1], str(from_json(comment[2] or '""'))


def _detect_format(text: str, file: str, format: str | None, separator: str | None) -> tuple[str, str | None]:
    """Choose the format and separator. Formats without comments are detected by content, whatever the file's name."""
    named = loaded_as(file)
    if format or separator is not None:
        return format or named, separator
    if re.match(r'\s*(?:\{\s*["}]|\[\s*(?:"--context_param"|\]))', text):
        return "json", None
    if re.match(r"\w++<<CTX_EOF", text):
        return "github-env", None
    if named == "yaml" and all(re.search(rf"(?m)^{line}\b", text) for line in _MANIFEST_LINES):
        return "kubernetes", None
    # A CSV file can have name;value lines too, but treats quotes differently.
    if named != "csv" and re.fullmatch(r"(?:\w++;.*\n?)++", text):
        return "talend", None
    return ("csv", "\t") if named == "talend" and is_tab_separated(text) else (named, None)


def _reader(format: str) -> str:
    return (_FORMATS[format].read_as or format) if format in _FORMATS else format


def _refuse_sections(text: str, replaced: list[tuple[int, int]]) -> None:
    """Refuse a name that differs between INI sections. No reader knows sections, so the last value would win."""
    if replaced:
        section_at = [0, *accumulate(bool(re.fullmatch(r"\s*\[[\w .:-]+\]\s*", line)) for line in text.split("\n"))]
        if found := next((pair for pair in replaced if section_at[pair[0]] != section_at[pair[1]]), None):
            message = f"Lines {found[0]} and {found[1]} give one name different values under different [sections]."
            raise BadValue("ini-sections", message, "Give each section a file of its own, without the heading.")


def _format_by_file_name(file_name: str, among: tuple[str, ...]) -> str | None:
    name = PurePath(file_name).name.lower()
    if name.endswith("kettle.properties"):
        return "kettle"
    if short := re.fullmatch(r".{1,6}~\d+\.(pro|jso)", name):  # A batch file's %~s1 gives Windows 8.3 names.
        return "properties" if short[1] == "pro" else "json"
    by_extension = (format for format in among if name.endswith(_FORMATS[format].extensions))
    return next(by_extension, "dotenv" if name.startswith(".env.") else None)


def _module(format: str, among: tuple[str, ...]) -> ModuleType:
    if format not in among:
        raise BadValue("unknown-format", f'The format "{format}" is not supported here.', suggest(format, among))
    return import_module(f"{__package__}.{_FORMATS[format].module}")


def _separator(format: str, separator: str | None, among: tuple[str, ...]) -> dict[str, str]:
    """Validate the separator, and return it as keyword arguments for the format's module."""
    if separator is None:
        return {}
    if not _FORMATS[format].takes_separator:
        others = " or ".join(name for name in among if _FORMATS[name].takes_separator)
        hint = f"Leave `separator` out, or use the {others} format."
        raise BadValue("bad-separator", f"The {format} format takes no separator.", hint)
    if not separator or not separator.replace("\t", " ").isprintable():
        raise BadValue(
            "bad-separator", "The separator is empty or not printable.", "Give a `separator` such as ; or =."
        )
    return {"separator": separator}
