"""Read the files that Talend jobs read in an implicit context load: a name, a separator and a value on each line."""

import re
from codecs import BOM_UTF8
from pathlib import Path

from configsvc.formats import registry as formats
from configsvc.formats.loading import text_of
from configsvc.importers.environment_files import classify, with_endings
from configsvc.importers.source_files import Source
from configsvc.importers.source_model import Found, FoundGroup, FoundValue, FoundVariable, ReadOptions
from configsvc.model import limits
from configsvc.model.definitions import Assignment
from configsvc.model.encoding import decode_for_search
from configsvc.model.problems import BadValue, Problem, Refusal

_ENDINGS = (".txt", ".csv", ".cfg", ".conf", ".config", ".ini", ".ctx", ".context", ".dat", ".prm", ".properties")
_CODE_PAGE = "iso-8859-15"
_FIRST_SEPARATOR = re.compile(r"(?m)^[ \t]*+\w[\w.-]*+ *+(\|\||[;=|,:~\t])")
_HEADING = re.compile(r"(?:key|name|variable|parameter);value;*", re.IGNORECASE)
_SHEET = re.compile(
    r'(?i)\s*+(?:sep=|"\w+"[;,\t]|value[;,\t](?:key|name)\b|(?:key|name|variable)[;,\t]\w+[;,\t]\w+$)', re.MULTILINE
)
_SEPARATOR_HINT = "Give the job's field separator with --separator."


def read(files: Source, source: Path, options: ReadOptions) -> Found:
    """Read one file, or a folder with a file for each environment. The result is empty if there is no such file."""
    found, loaded = Found(left_out=files.left_out), {}
    for name in with_endings(files, source, _ENDINGS, found):
        file = files.display_path(name)
        is_wanted = name == source.name or _has_only_settings(name, files.head(name), options.separator)
        if is_wanted and (values := _values(files.read(name, limits.DOCUMENT_BYTES), file, options, found)):
            loaded[name] = values
        else:
            found.left_out.append(Problem("not-loaded", "This is not an implicit-load file.", file=file))
    classified = classify(loaded, options)
    has_subjects = len({file.subject for file in classified}) > 1
    taken: dict[tuple[str, str], str] = {}
    for name, environment, subject in classified:
        label = (subject if has_subjects else "") or options.group or "context"
        environment = environment or options.environment or "Default"
        if (other := taken.setdefault((label, environment), name)) != name:
            message = f"This file and {files.display_path(other)} are both for the environment {environment}."
            hint = "Import each with its own --env or --group."
            raise Refusal(Problem("name-clash", message, hint, files.display_path(name)))
        group = found.groups.setdefault(label, FoundGroup(label))
        for key, reading, origin in loaded[name]:
            variable = group.variables.setdefault(key, FoundVariable(key))
            variable.values[environment] = FoundValue(reading, file=origin.file, line=origin.line)
    return found


def _has_only_settings(name: str, start: bytes, separator: str | None) -> bool:
    """Return whether a file in a folder starts like an implicit-load file, and not like notes or data."""
    text = decode_for_search(start).lstrip("\ufeff")
    lines = [line for line in text.splitlines()[:10] if line.strip() and not line.lstrip().startswith(("#", "!"))]
    setting = re.compile(rf"\s*+\w[\w.-]*+ *+{re.escape(separator) if separator else '[;=|]'}")
    return all(map(setting.match, lines[:5])) and bool(separator or not name.lower().endswith(".properties"))


def _values(content: bytes, file: str, options: ReadOptions, found: Found) -> list[Assignment]:
    try:
        text = text_of(content, code_page=_CODE_PAGE)
    except BadValue as failure:
        raise Refusal(failure.problem._replace(file=file)) from None
    if options.separator is None and _SHEET.match(text):
        message = "The file has quotes or further columns, which an implicit load would read as part of the values."
        hint = "Use `ctx import csv`, or give --separator if a job does read it so."
        raise Refusal(Problem("wrong-format", message, hint, file))
    separators = set(_FIRST_SEPARATOR.findall(text))
    # A built job's properties have escapes and encrypted passwords, which an implicit load would take as they are.
    may_be_built = file.lower().endswith(".properties") and re.search(r"\\|=enc:|#this is context properties", text)
    if text.lstrip().startswith(("<", "{")) or (options.separator is None and (may_be_built or not separators)):
        return []
    separator = options.separator
    if separator is None and separators.isdisjoint(";="):
        if len(separators) > 1:
            raise Refusal(Problem("ambiguous-separator", "The lines have different separators.", _SEPARATOR_HINT, file))
        [separator] = separators
    try:
        values, warnings = formats.read(content, file, "talend", separator, code_page=_CODE_PAGE, environment="Default")
    except Refusal as refusal:
        about_separator = ("ambiguous-separator", "nothing-read")
        problems = (p._replace(hint=_SEPARATOR_HINT) if p.code in about_separator else p for p in refusal.problems)
        raise Refusal(*problems) from None
    found.suspicious += [warning for warning in warnings if warning.code != "encoding"]
    if not content.startswith(BOM_UTF8) and any(
        run.encode() in content for run in re.findall(r"[^\0-\x7f]+", text)[:1]
    ):
        message = "The file is read as UTF-8. A job garbles it, unless it overrides Talend's encoding, ISO-8859-15."
        found.suspicious.append(Problem("encoding", message, file=file))
    if values and _HEADING.fullmatch(f"{values[0].name};{values[0].value.reveal()}"):
        found.left_out.append(Problem("heading", "The line is a heading.", file=file, line=values.pop(0).origin.line))
    return values
