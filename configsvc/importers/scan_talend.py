"""The context variables that Talend jobs use. Java is not parsed: its strings and comments are merely passed over."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from configsvc.formats.bounded_xml import Element
from configsvc.importers.found import Found
from configsvc.importers.scan_usage import Usage
from configsvc.importers.sources import Source
from configsvc.importers.talend import current, items
from configsvc.importers.talend.projects import Projects
from configsvc.model.progress import Progress

_JAVA = re.compile(
    r"""(?<![\w.$])context\s*\.\s*(?:
        (?P<method>getProperty|get|containsKey|setProperty|put)\s*\(\s*"(?P<key>[^"\\]+)"
        | (?P<field>[^\W\d]\w*+)(?P<after>\s*(?:\(|=(?!=)))?
    )
    | "(?:[^"\\]|\\.)*+"? | '\\?.' | //[^\n]* | /\*.*?(?:\*/|\Z)""",
    re.VERBOSE | re.DOTALL,
)
_PROSE = ("LABEL", "HINT", "COMMENT", "CONNECTION_FORMAT")
_NO_CODE = ("context", "note", "screenshots", "subjob")


class _Code(NamedTuple):
    reads: dict[str, None]
    sets: set[str]
    own: set[str]
    hands_to: list[str]
    """The ids of the jobs that get its whole context, and the labels of its joblets."""


def talend_usages(source: Source, progress: Progress) -> list[Usage]:
    projects, unheard = Projects(source), Found()
    pairs = progress(items.stems(source).items(), "Finding items")
    described = [item for stem, pair in pairs if (item := items.describe(source, projects, stem, *pair))]
    jobs = current.named(
        [copies[0] for copies in current.latest(described, unheard) if copies[0].kind == items.JOB], unheard
    )
    joblets = sorted((i for i in described if i.kind == items.JOBLET and i.name and not i.is_deleted), key=_version)
    joblet_of = {item.label: item for item in joblets}
    codes = {
        item: _code(source, item, set(joblet_of)) for item in progress([*jobs.values(), *joblet_of.values()], "Reading")
    }
    known = defaultdict(list)
    for item, code in codes.items():
        known[item.label if item.kind == items.JOBLET else item.id].append(code)
    return [_usage(name, item, codes[item], known) for name, item in jobs.items()]


def _version(item: items.Item) -> tuple[int, ...]:
    return item.version


def _usage(name: str, item: items.Item, code: _Code, known: dict[str, list[_Code]]) -> Usage:
    family, seen = [code], set[str]()
    for member in family:
        new = set(member.hands_to) - seen
        seen |= new
        family += (other for key in new for other in known.get(key, ()))
    may_use = {used for member in family for used in (*member.reads, *member.sets)}
    needs = [read for read in code.reads if read not in code.sets]
    return Usage(name, item.file, needs, may_use if all(key in known for key in seen) else None, code.own, set())


def _code(source: Source, item: items.Item, joblets: set[str]) -> _Code:
    root = source.xml(item.name)
    declared = {e.get("name", ""): e.get("repositoryContextId", "built-in") for e in root.iter("contextParameter")}
    getters = {f"get{name[:1].upper()}{name[1:]}": name for name in declared}
    code = _Code({}, set(), {name for name, group in declared.items() if group in ("", "built-in")}, [])
    for part in root.each(f"{item.kind}/*") or root.each("*"):
        settings = {element.get("name", ""): element.get("value", "") for element in part.each("elementParameter")}
        if part.tag in _NO_CODE or settings.get("ACTIVATE") == "false":
            continue
        if settings.get("TRANSMIT_WHOLE_CONTEXT") == "true":
            code.hands_to.append(settings.get("PROCESS:PROCESS_TYPE_PROCESS", "").rpartition(":")[2] or "?")
        if (component := part.get("componentName", "")) in joblets:
            code.hands_to.append(component)
        for match in (match for text in _texts(part) for match in _JAVA.finditer(text)):
            name, after = match["key"] or match["field"], (match["after"] or "").strip()
            if after == "=" or match["method"] in ("setProperty", "put"):
                code.sets.add(name)
            elif name := getters.get(name) if after == "(" else name:
                code.reads[name] = None
    return code


def _texts(part: Element) -> Iterator[str]:
    for element in part.iter():
        if element.tag != "elementParameter" or element.get("name") not in _PROSE:
            yield from (text for key, text in element.attrib.items() if "context" in text and key != "comment")
