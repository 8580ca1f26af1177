"""Write and read Java properties. The output is ASCII, so it reads the same in any encoding."""

import re
from collections.abc import Iterator
from functools import lru_cache

from configsvc.formats.loading import Findings
from configsvc.formats.writing import Writer
from configsvc.model.data import Data, as_text
from configsvc.model.problems import BadValue, Problem
from configsvc.model.text import unicode_escapes

_SPACES = " \t\f"
_SHORT_ESCAPES = {"\t": "\\t", "\n": "\\n", "\f": "\\f", "\r": "\\r"}
_ESCAPED_IN_NAMES = re.compile(r"[^!-~]|[\\=:#!]")
# This escapes less than javaproperties, so that URLs stay readable. A trailing space is escaped to show that it is
# intended.
_ESCAPED_IN_VALUES = re.compile(r"[^ -~]|\\|\A | \Z")
_ESCAPE = re.compile(r"\\(.)")
_KNOWN_ESCAPES = frozenset("\\tnrfu=:#! \t\f")
_BEFORE_THE_VALUE = r"\A(?:[^\\=:\s]|\\.)*+\s*+[=:]?\s*+"
_NESTED_YAML = r"(?m)^( *+)[\w.-]++:[ \t]*+(?:[|>][+-]?|&\w+)?(?: *#.*)?\n\1(?: *+- | ++\S)"
_BACKSLASH_HINT = "Double each backslash that is literal, or write a path with /."


def writer() -> Writer:
    return Writer(_entry)


def _entry(name: str, data: Data) -> str:
    return f"{_ESCAPED_IN_NAMES.sub(escape, name)}={_ESCAPED_IN_VALUES.sub(escape, as_text(data))}\n"


def escape(match: re.Match[str]) -> str:
    """Return the properties escape for the matched character."""
    character = match[0]
    if " " <= character <= "~":
        return "\\" + character
    if character in _SHORT_ESCAPES and not _would_look_accidental(match.string):
        return _SHORT_ESCAPES[character]
    return unicode_escapes(character)


@lru_cache(maxsize=1)
def _would_look_accidental(text: str) -> bool:
    from configsvc.formats.backslashes import has_accidental_escape

    return has_accidental_escape(text.translate(str.maketrans({"\\": "\\\\", **_SHORT_ESCAPES})))


def read(text: str, findings: Findings) -> None:
    import javaproperties  # It is slow to import, and writing does not need it.

    from configsvc.formats.spring_profiles import Entry, unused_lines

    _refuse_other_formats(text)
    lines, entries, sources = text.split("\n"), [], {}
    for line, parts in _joined_lines(lines):
        try:
            entries += [Entry(line, *pair) for pair in javaproperties.loads("".join(parts)).items()]
            sources[line] = parts
        except javaproperties.InvalidUEscapeError:
            findings.report(Problem("bad-line", "Expected four hexadecimal digits after \\u.", _BACKSLASH_HINT), line)
    unused = unused_lines(lines, entries, findings.environment) if findings.environment else ()
    for line, name, value in entries:
        if line not in unused:
            findings.assign(name, value, line)
            findings.check_literal(value, line)
            source = "".join(sources[line])
            _check_backslashes(name, source, line, findings)
            _check_continuations(name, sources[line], lines, line, findings)
            if value and source[-1] in _SPACES and not _ends_in_escape(source[:-1]):
                findings.warn_about_spaces(line)


def _refuse_other_formats(text: str) -> None:
    """Refuse XML and YAML. Java reads any text as properties, which would give wrong values and no error."""
    if text.lstrip().startswith("<?xml"):
        hint = "A Talend project's .properties files describe its items. Use a built job's contexts/<Env>.properties."
        raise BadValue("not-properties", "The file is XML, not Java properties.", hint)
    content = re.sub(r"(?m)^[ \t]*+(?:#.*)?\n", "", text)
    if re.match(r"---|[\w.-]++:\s", content) and re.search(_NESTED_YAML, content):
        hint = "Import it with `ctx import yaml FILE`, or write each value as name=value on a line of its own."
        raise BadValue("not-properties", "The file is nested YAML, not Java properties.", hint)


def _check_backslashes(name: str, source: str, line: int, findings: Findings) -> None:
    from configsvc.formats.backslashes import has_accidental_escape, is_path

    value = re.sub(_BEFORE_THE_VALUE, "", source)
    dropped = set(_ESCAPE.findall(source)) - _KNOWN_ESCAPES
    if dropped:
        # People escape punctuation needlessly, but no one escapes a letter or a digit.
        is_lost = is_path(value) or any(map(str.isalnum, dropped))
        findings.warn(
            "backslash-lost", "A backslash is dropped, as in Java.", _BACKSLASH_HINT, line, name if is_lost else None
        )
    elif has_accidental_escape(value):
        hint = f"{_BACKSLASH_HINT} For a real tab or line break, write it as \\u0009 or \\u000a."
        findings.warn("backslash-lost", "A backslash starts a control character, as in Java.", hint, line, name)


def _check_continuations(name: str, parts: list[str], lines: list[str], first: int, findings: Findings) -> None:
    """Warn about a trailing backslash that ends a path, or that joins the next entry to this one."""
    from configsvc.formats.backslashes import is_path

    has_path = is_path(re.sub(_BEFORE_THE_VALUE, "", parts[0]) + "\\")
    for number, part in enumerate(parts[:-1], first):
        following = "".join(lines[number : number + 1])
        if re.search(r"(?<![\s,;&|?=])\Z", part):
            entry = re.match(r"[ \t]*+(\w[\w.-]*+)(?:[ \t]*+=|:\s)(?:=*+\s*+$|(.))?", following)
            is_entry = entry and (entry[2] or findings.is_variable(entry[1]))
            if is_entry or (has_path and not re.match(r"[ \t]+\S", following)):
                message = "The backslash at the end of the line joins the next line to this value, as in Java."
                hint = "Double it if it is a literal backslash. If the value continues, write it on one line."
                swallowed = entry[1] if entry and not findings.is_variable(name) else name
                findings.warn("backslash-lost", message, hint, first, swallowed)
                return


def _joined_lines(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield each entry's first line number and its lines. javaproperties takes quadratic time to join them."""
    first, parts = 0, list[str]()
    for number, line in enumerate([*lines, ""], 1):
        part = line.lstrip(_SPACES)
        if not parts:
            if part in ("", "\\") or part.startswith(("#", "!")):
                continue
            first = number
        if _ends_in_escape(part):
            parts.append(part[:-1])
        else:
            yield first, [*parts, part]
            parts = []


def _ends_in_escape(text: str) -> bool:
    return (len(text) - len(text.rstrip("\\"))) % 2 == 1
