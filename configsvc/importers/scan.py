"""Which variables the jobs of a source use, whichever product they are for."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from configsvc.formats.xml import Element
from configsvc.importers.kettle_hop_flows import HOP_ENDINGS, KETTLE_ENDINGS, Flow, is_engines_own, read_flows
from configsvc.importers.source_files import Source, open_source
from configsvc.importers.source_model import Found
from configsvc.importers.talend import items
from configsvc.importers.talend import items as current
from configsvc.importers.talend.projects import Projects, leave_out_studio_output
from configsvc.model.progress import Progress

# What a scan learns of one job.


class Usage(NamedTuple):
    job: str
    file: str
    needs: list[str]
    """What it cannot run without."""
    may_use: set[str] | None
    """What is not wasted on it. None where that cannot be known."""
    own: set[str]
    """Those that its file declares for itself alone, so that no group's variable of that name is meant."""
    optional: set[str]
    """Those that the engine gives a default when a run does not give them."""
    has_encrypted_fields: bool = False
    """It has password fields that are stored encrypted, so the variables that they name cannot be seen."""
    copies: frozenset[str] = frozenset()
    """The variables of groups that a Talend job holds copies of."""


# The context variables that Talend jobs use. Java is not parsed: its strings and comments are merely passed over.

_JAVA = re.compile(
    r"""(?<![\w.$])context\s*\.\s*(?:
        (?P<method>getProperty|get|containsKey|setProperty|put)\s*\(\s*"(?P<key>[^"\\]+)"(?=\s*[,)])
        | (?P<field>[^\W\d]\w*+)(?P<after>\s*(?:\(|=(?!=)))?
    )
    | "(?:[^"\\]|\\.)*+"? | '\\?.' | //[^\n]* | /\*.*?(?:\*/|\Z)""",
    re.VERBOSE | re.DOTALL,
)
_PROSE = ("LABEL", "HINT", "COMMENT", "CONNECTION_FORMAT")
_NO_CODE = ("context", "note", "screenshots", "subjob")
_READS_ANY = ("getProperty", "get", "entrySet", "keySet", "keys", "propertyNames", "stringPropertyNames", "forEach")
"""Methods of the context that can read any variable, unless they are given a literal name."""
_DATABASE_SETTINGS = ("FROM_DATABASE_FLAG_IMPLICIT_CONTEXT", "ON_DATABASE_FLAG")
_CIPHERTEXT = re.compile(r"enc:[a-z.]+\.encryption\.key|ENC:\[")


@dataclass
class _Code:
    own: set[str]
    copies: frozenset[str]
    reads: dict[str, None] = field(default_factory=dict)
    sets: set[str] = field(default_factory=set)
    hands_to: list[str] = field(default_factory=list)
    """The ids of the jobs that get its whole context, and the labels of its joblets."""
    reads_any: bool = False
    has_encrypted_fields: bool = False


def talend_usages(source: Source, progress: Progress) -> list[Usage]:
    leave_out_studio_output(source)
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
    return [_talend_usage(name, item, codes[item], known) for name, item in jobs.items()]


def _version(item: items.Item) -> tuple[int, ...]:
    return item.version


def _talend_usage(name: str, item: items.Item, code: _Code, known: dict[str, list[_Code]]) -> Usage:
    family, seen = [code], set[str]()
    for member in family:
        new = set(member.hands_to) - seen
        seen |= new
        family += (other for key in new for other in known.get(key, ()))
    may_use = {used for member in family for used in (*member.reads, *member.sets)}
    needs = [read for read in code.reads if read not in code.sets]
    is_known = all(key in known for key in seen) and not any(member.reads_any for member in family)
    is_encrypted = any(member.has_encrypted_fields for member in family)
    return Usage(name, item.file, needs, may_use if is_known else None, code.own, set(), is_encrypted, code.copies)


def _code(source: Source, item: items.Item, joblets: set[str]) -> _Code:
    root = source.xml(item.name)
    declared = {e.get("name", ""): e.get("repositoryContextId", "built-in") for e in root.iter("contextParameter")}
    getters = {f"get{name[:1].upper()}{name[1:]}": name for name in declared}
    own = {name for name, group in declared.items() if group in ("", "built-in")}
    code = _Code(own, frozenset(declared.keys() - own))
    for part in root.each(f"{item.kind}/*") or root.each("*"):
        settings = {element.get("name", ""): element.get("value", "") for element in part.each("elementParameter")}
        if part.tag in _NO_CODE or settings.get("ACTIVATE") == "false":
            continue
        if settings.get("TRANSMIT_WHOLE_CONTEXT") == "true":
            code.hands_to.append(settings.get("PROCESS:PROCESS_TYPE_PROCESS", "").rpartition(":")[2] or "?")
        if (component := part.get("componentName", "")) in joblets:
            code.hands_to.append(component)
        code.reads_any |= component == "tContextDump"
        # Every job's own settings hold passwords for its logs and its implicit load, even where those are off.
        if part.tag != "parameters" or "true" in map(settings.get, _DATABASE_SETTINGS):
            code.has_encrypted_fields |= any(_is_encrypted(element.attrib) for element in part.iter())
        for match in (match for text in _texts(part) for match in _JAVA.finditer(text)):
            name, after = match["key"] or match["field"], (match["after"] or "").strip()
            if after == "=" or match["method"] in ("setProperty", "put"):
                code.sets.add(name)
            elif after == "(" and name in _READS_ANY:
                code.reads_any = True
            elif name := getters.get(name) if after == "(" else name:
                code.reads[name] = None
    return code


def _is_encrypted(attributes: dict[str, str]) -> bool:
    """Studio encrypts the whole Java expression of a password field, even if that is `context.password`."""
    value = attributes.get("value", "")
    if attributes.get("field") == "PASSWORD" and value and not value.startswith(('"', "context.")):
        return True
    return _CIPHERTEXT.search(value) is not None


def _texts(part: Element) -> Iterator[str]:
    for element in part.iter():
        if element.tag != "elementParameter" or element.get("name") not in _PROSE:
            yield from (text for key, text in element.attrib.items() if "context" in text and key != "comment")


def scan_source(path: Path, progress: Progress) -> list[Usage]:
    with open_source(path, beside=[f"{path.stem}.properties"]) as source:
        flows = [flow for endings in (KETTLE_ENDINGS, HOP_ENDINGS) for flow in read_flows(source, endings, progress)]
        return [*talend_usages(source, progress), *map(_usage, flows)]


def _usage(flow: Flow) -> Usage:
    needs = [*flow.parameters, *(name for name in flow.needs if not is_engines_own(name))]
    own = set(flow.parameters) if flow.file.lower().endswith(KETTLE_ENDINGS) else set()
    return Usage(flow.name, flow.file, needs, None if flow.runs_unknown else flow.may_use, own, set(flow.parameters))
