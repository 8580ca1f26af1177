"""Studio's items: which there are, and what one holds. An item is known by its XML, not by its folder."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from sys import intern
from typing import NamedTuple

from configsvc.formats.bounded_xml import Element, parse_xml
from configsvc.importers.sources import Source
from configsvc.importers.talend.projects import Project, Projects, implicit_settings
from configsvc.model.problems import Problem, Refusal
from configsvc.model.text import searchable

GROUP, JOB, CONNECTION, JOBLET = "ContextType", "ProcessType", "DatabaseConnection", "JobletProcess"
_DESCRIBED_AS = {
    "ContextItem": GROUP,
    "ProcessItem": JOB,
    "DatabaseConnectionItem": CONNECTION,
    "JobletProcessItem": JOBLET,
}
_ROOT = re.compile(rf"<\w+:({'|'.join(_DESCRIBED_AS.values())})[\s>]")
_SCREENSHOT = re.compile(rb'(<screenshots [^<>]{0,200}?value=)"[A-Za-z0-9+/=]*+"')
_WANTED = frozenset((GROUP, JOB, CONNECTION, "context", "contextParameter", "parameters", "elementParameter"))


class Entry(NamedTuple):
    """A variable in one environment."""

    type: str
    text: str
    comment: str = ""
    group_id: str = ""
    file: str = ""
    line: int | None = None
    is_built: bool = False
    """The text is a built job's, so its quotes are gone already."""


Contexts = dict[str, dict[str, Entry]]
"""By environment, then by name."""


@dataclass
class Content:
    contexts: Contexts = field(default_factory=dict)
    default: str | None = None
    settings: dict[str, str] = field(default_factory=dict)
    """A job's settings for the implicit load, or a connection's attributes."""

    def essence(self) -> object:
        """What two copies must share to be the same."""
        entries = {(env, name): entry[:2] for env, named in self.contexts.items() for name, entry in named.items()}
        return entries, self.default, self.settings


@dataclass(eq=False)
class Item:
    kind: str
    name: str
    """Of its file in the source."""
    file: str
    label: str
    version: tuple[int, ...]
    project: Project
    id: str = ""
    description: str = ""
    default: str | None = None
    is_deleted: bool = False
    modified: str = ""
    content: Content = field(default_factory=Content)

    @property
    def build(self) -> str | None:
        """The folder of the built job that holds this copy."""
        found = re.match(r"(.*/|)items/", self.name)
        return found[1] if found else None


def is_xml(head: bytes) -> bool:
    return head.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<")


def stems(source: Source) -> dict[str, tuple[str | None, str | None]]:
    """Each item's file and the file that describes it. Their names can differ in case."""
    described = {name.rpartition(".")[0]: name for name in source.names if name.lower().endswith(".properties")}
    folded = {stem.lower(): name for stem, name in described.items()}
    pairs: dict[str, tuple[str | None, str | None]] = {}
    for name in source.names:
        if name.lower().endswith(".item"):
            stem = name.rpartition(".")[0]
            pairs[stem] = name, described.get(stem) or folded.get(stem.lower())
    paired = {description for _, description in pairs.values()}
    alone = (stem for stem, name in described.items() if name not in paired and re.search(r"_\d+\.\d+\Z", stem))
    return pairs | {stem: (None, described[stem]) for stem in alone}


def describe(source: Source, projects: Projects, stem: str, name: str | None, description: str | None) -> Item | None:
    """The item without its content, or None for a kind that holds no contexts."""
    head = source.head(name) if name else b""
    root = _ROOT.search(searchable(head)) if is_xml(head) else None
    about = source.xml(description) if description and (root or _may_describe(source.read(description))) else None
    holder = (
        next((element for element in about.each("*") if element.tag in _DESCRIBED_AS), None)
        if about is not None
        else None
    )
    if root is None and holder is None:
        return None
    named = re.fullmatch(r"(.*?)(?:_(\d+\.\d+))?", posixpath.basename(stem), re.DOTALL)
    assert named
    facts = _attributes(about, "Property")
    extra = {entry.get("key"): entry.get("value", "") for entry in about.each("*/*[@key]")} if about is not None else {}
    return Item(
        root[1] if root else _DESCRIBED_AS[holder.tag if holder is not None else ""],
        name or "",
        source.shown(name or f"{stem}.item"),
        facts.get("label") or named[1],
        version(facts.get("version") or named[2] or ""),
        projects.of(stem),
        facts.get("id", ""),
        (facts.get("description") or facts.get("purpose", "")).strip(),
        None if holder is None else holder.get("defaultContext"),
        _attributes(about, "ItemState").get("deleted") == "true",
        extra.get("modified_date") or facts.get("modificationDate", ""),
    )


def version(text: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall("[0-9]{1,9}", text))


def content_of(source: Source, item: Item) -> Content:
    # The parser goes over an unfinished attribute again for each MiB of it.
    content = _SCREENSHOT.sub(rb'\1""', source.read(item.name))
    root = parse_xml(content, item.file, lambda path: path[-1] in _WANTED, source.doubts.append)
    elements = [root] if root.tag == item.kind else root.each(item.kind)
    if not elements and (item.kind == JOB or root.tag != "XMI"):
        message = f"The file does not hold the {item.kind} that its .properties describes."
        raise Refusal(Problem("bad-item", message, "Restore it, or import a copy without the two.", item.file))
    if item.kind == CONNECTION:
        return Content(settings=dict(elements[0].attrib) if elements else {})
    if item.kind == GROUP:
        contexts = _contexts(elements, item.file)
        return Content(contexts, default_of(contexts, item.default))
    contexts = _contexts(elements[0].each("context"), item.file)
    settings = implicit_settings(element.attrib for element in elements[0].each("parameters/elementParameter"))
    return Content(contexts, default_of(contexts, elements[0].get("defaultContext")), settings)


def default_of(contexts: Contexts, stated: str | None) -> str | None:
    alike = (name for name in contexts if name.lower() == (stated or "default").lower())
    return stated if stated in contexts else next(alike, next(iter(contexts), None))


def _may_describe(content: bytes) -> bool:
    return is_xml(content) and any(tag.encode() in content.replace(b"\0", b"") for tag in _DESCRIBED_AS)


def _attributes(about: Element | None, tag: str) -> dict[str, str]:
    found = about.each(tag) if about is not None else []
    return found[0].attrib if found else {}


def _contexts(elements: list[Element], file: str) -> Contexts:
    contexts: Contexts = {}
    for element in elements:
        entries = contexts.setdefault(element.get("name") or "Default", {})
        for name, entry in _entries(element, file):
            entries.setdefault(name, entry)
    return contexts


def _entries(context: Element, file: str) -> Iterator[tuple[str, Entry]]:
    for element in context.each("contextParameter"):
        # Every job repeats its groups' texts, and they need only be held once.
        name, type, text, comment, group_id = (
            intern(element.get(key, "")) for key in ("name", "type", "value", "comment", "repositoryContextId")
        )
        if name:
            yield name, Entry(type, text, comment, "" if group_id == "built-in" else group_id, file, element.line)
