"""Find which variables the Talend, Kettle and Hop jobs in a source use, for `ctx scan`.

Talend's Java code is not parsed. It is searched for uses of `context`, skipping strings and comments.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from configsvc.formats.xml import Element
from configsvc.importers.kettle_hop_flows import HOP_ENDINGS, KETTLE_ENDINGS, Flow, is_predefined, read_flows
from configsvc.importers.source_files import Source, open_source
from configsvc.importers.source_model import Found
from configsvc.importers.talend import items
from configsvc.importers.talend.projects import Projects, leave_out_studio_output
from configsvc.model.progress import Progress

_JAVA = re.compile(
    r"""(?<![\w.$])context\s*\.\s*(?:
        (?P<method>getProperty|get|containsKey|setProperty|put)\s*\(\s*"(?P<key>[^"\\]+)"(?=\s*[,)])
        | (?P<field>[^\W\d]\w*+)(?P<after>\s*(?:\(|=(?!=)))?
    )
    | "(?:[^"\\]|\\.)*+"? | '\\?.' | //[^\n]* | /\*.*?(?:\*/|\Z)""",
    re.VERBOSE | re.DOTALL,
)
_DOCUMENTATION_FIELDS = ("LABEL", "HINT", "COMMENT", "CONNECTION_FORMAT")
_NO_CODE = ("context", "note", "screenshots", "subjob")
_READS_ANY = ("getProperty", "get", "entrySet", "keySet", "keys", "propertyNames", "stringPropertyNames", "forEach")
"""Methods of the context that can read any variable, unless they are given a literal name."""
_DATABASE_SETTINGS = ("FROM_DATABASE_FLAG_IMPLICIT_CONTEXT", "ON_DATABASE_FLAG")
_CIPHERTEXT = re.compile(r"enc:[a-z.]+\.encryption\.key|ENC:\[")


class Usage(NamedTuple):
    """The variables that one job uses."""

    job: str
    file: str
    needs: list[str]
    """The variables that it cannot run without."""
    may_use: set[str] | None
    """The variables that it might use, or None if that cannot be determined."""
    own: set[str]
    """The variables that its file declares for itself, which never refer to a group's variable of the same name."""
    optional: set[str]
    """The variables for which the engine has a default."""
    has_encrypted_fields: bool = False
    """Whether it has encrypted password fields, which hide the variables that they reference."""
    copies: frozenset[str] = frozenset()
    """The group variables that a Talend job has copies of."""


@dataclass
class _ContextUse:
    """How one Talend job or joblet uses its context."""

    own: set[str]
    copies: frozenset[str]
    reads: dict[str, None] = field(default_factory=dict)
    sets: set[str] = field(default_factory=set)
    passes_context_to: list[str] = field(default_factory=list)
    """The ids of the jobs that get its whole context, and the labels of its joblets."""
    reads_any: bool = False
    has_encrypted_fields: bool = False


def scan_source(path: Path, progress: Progress) -> list[Usage]:
    """Return the usage of each job in a file, folder or zip."""
    with open_source(path, beside=[f"{path.stem}.properties"]) as source:
        flows = [flow for endings in (KETTLE_ENDINGS, HOP_ENDINGS) for flow in read_flows(source, endings, progress)]
        return [*_talend_usages(source, progress), *map(_flow_usage, flows)]


def _flow_usage(flow: Flow) -> Usage:
    needs = [*flow.parameters, *(name for name in flow.needs if not is_predefined(name))]
    own = set(flow.parameters) if flow.file.lower().endswith(KETTLE_ENDINGS) else set()
    return Usage(flow.name, flow.file, needs, None if flow.runs_unknown else flow.may_use, own, set(flow.parameters))


def _talend_usages(source: Source, progress: Progress) -> list[Usage]:
    leave_out_studio_output(source)
    projects, ignored = Projects(source), Found()
    pairs = progress(items.item_files(source).items(), "Finding items")
    described = [item for stem, pair in pairs if (item := items.describe(source, projects, stem, *pair))]
    jobs = items.by_unique_name(
        [copies[0] for copies in items.latest(described, ignored) if copies[0].kind == items.JOB], ignored
    )
    joblets = sorted((i for i in described if i.kind == items.JOBLET and i.name and not i.is_deleted), key=_version)
    joblet_of = {item.label: item for item in joblets}
    uses = {
        item: _read_context_use(source, item, set(joblet_of))
        for item in progress([*jobs.values(), *joblet_of.values()], "Reading")
    }
    known = defaultdict(list)
    for item, use in uses.items():
        known[item.label if item.kind == items.JOBLET else item.id].append(use)
    return [_talend_usage(name, item, uses[item], known) for name, item in jobs.items()]


def _version(item: items.Item) -> tuple[int, ...]:
    return item.version


def _talend_usage(name: str, item: items.Item, use: _ContextUse, known: dict[str, list[_ContextUse]]) -> Usage:
    """Combine a job's usage with that of its joblets and of the child jobs that get its whole context."""
    family, seen = [use], set[str]()
    for member in family:
        new = set(member.passes_context_to) - seen
        seen |= new
        family += (other for key in new for other in known.get(key, ()))
    may_use = {used for member in family for used in (*member.reads, *member.sets)}
    needs = [read for read in use.reads if read not in use.sets]
    is_known = all(key in known for key in seen) and not any(member.reads_any for member in family)
    is_encrypted = any(member.has_encrypted_fields for member in family)
    return Usage(name, item.file, needs, may_use if is_known else None, use.own, set(), is_encrypted, use.copies)


def _read_context_use(source: Source, item: items.Item, joblets: set[str]) -> _ContextUse:
    root = source.xml(item.name)
    declared = {e.get("name", ""): e.get("repositoryContextId", "built-in") for e in root.iter("contextParameter")}
    getters = {f"get{name[:1].upper()}{name[1:]}": name for name in declared}
    own = {name for name, group in declared.items() if group in ("", "built-in")}
    use = _ContextUse(own, frozenset(declared.keys() - own))
    for part in root.each(f"{item.kind}/*") or root.each("*"):
        settings = {element.get("name", ""): element.get("value", "") for element in part.each("elementParameter")}
        if part.tag in _NO_CODE or settings.get("ACTIVATE") == "false":
            continue
        if settings.get("TRANSMIT_WHOLE_CONTEXT") == "true":
            use.passes_context_to.append(settings.get("PROCESS:PROCESS_TYPE_PROCESS", "").rpartition(":")[2] or "?")
        if (component := part.get("componentName", "")) in joblets:
            use.passes_context_to.append(component)
        use.reads_any |= component == "tContextDump"
        # Every job's settings have passwords for its logs and its implicit load, even if those are turned off.
        if part.tag != "parameters" or "true" in map(settings.get, _DATABASE_SETTINGS):
            use.has_encrypted_fields |= any(_is_encrypted(element.attrib) for element in part.iter())
        for match in (match for text in _texts(part) for match in _JAVA.finditer(text)):
            name, after = match["key"] or match["field"], (match["after"] or "").strip()
            if after == "=" or match["method"] in ("setProperty", "put"):
                use.sets.add(name)
            elif after == "(" and name in _READS_ANY:
                use.reads_any = True
            elif name := getters.get(name) if after == "(" else name:
                use.reads[name] = None
    return use


def _is_encrypted(attributes: dict[str, str]) -> bool:
    """Return whether a field is encrypted. Studio encrypts a password field even if it is `context.password`."""
    value = attributes.get("value", "")
    if attributes.get("field") == "PASSWORD" and value and not value.startswith(('"', "context.")):
        return True
    return _CIPHERTEXT.search(value) is not None


def _texts(part: Element) -> Iterator[str]:
    for element in part.iter():
        if element.tag != "elementParameter" or element.get("name") not in _DOCUMENTATION_FIELDS:
            yield from (text for key, text in element.attrib.items() if "context" in text and key != "comment")
