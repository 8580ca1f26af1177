"""Studio's items: which there are, and what one holds. An item is known by its XML, not by its folder."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from sys import intern
from typing import NamedTuple

from configsvc.formats.xml import Element, parse_xml
from configsvc.importers.source_files import Source
from configsvc.importers.source_model import Found
from configsvc.importers.talend.projects import ITEM_FOLDERS, Project, Projects, implicit_settings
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


# Which items count: the latest version of each, once, unless it is deleted. No two get the same name.

NOUNS = {GROUP: "group", JOB: "job", CONNECTION: "connection", JOBLET: "joblet"}


def latest(items: list[Item], found: Found) -> list[list[Item]]:
    """For each item that counts, the copies of its latest version. The first is the one to believe."""
    projects = {(item.id, item.label.lower()): item.project.label for item in items if item.project.label}
    ids = defaultdict(set)
    for item in items:
        if item.id:
            ids[item.kind, item.project.label, item.label.lower(), item.version].add(item.id)
    versions = defaultdict(list)
    for item in items:
        project = item.project.label or projects.get((item.id, item.label.lower()), "")
        # Studio does not see an item without its .properties, so that is a stray copy of the one that it does see.
        originals = ids[item.kind, item.project.label, item.label.lower(), item.version]
        identity = item.id or (min(originals) if len(originals) == 1 else posixpath.dirname(item.name))
        versions[item.kind, project, identity, item.label.lower()].append(item)
    return [copies for rivals in versions.values() if (copies := list(_latest(rivals, found)))]


def _latest(rivals: list[Item], found: Found) -> Iterator[Item]:
    rivals.sort(key=_rank, reverse=True)
    best = rivals[0]
    for item in rivals:
        what = f'{NOUNS[item.kind]} "{item.label}"'
        if item.is_deleted or best.is_deleted:
            found.left_out.append(Problem("deleted", f"The {what} is in the recycle bin.", file=item.file))
        elif item.version != best.version:
            message = f"Version {'.'.join(map(str, item.version))} of the {what} is not the latest."
            found.left_out.append(Problem("old-version", message, file=item.file))
        elif item.kind == JOBLET:
            message = f"The {what} is not imported: the jobs that use it hold their own copies of its variables."
            found.left_out.append(Problem("joblet", message, file=item.file))
        elif item.name:
            yield item
        elif item is best:
            message = f"The {what} is described, but its .item file is missing."
            found.to_do.append(Problem("item-missing", message, "Restore it, and import again.", item.file))


def _rank(item: Item) -> tuple[tuple[int, ...], bool, bool, bool, bool, str]:
    is_in_place = item.name.removeprefix(item.project.folder).partition("/")[0] in ITEM_FOLDERS
    return item.version, bool(item.name), bool(item.id), item.build is None, is_in_place, item.modified


def one_of_each(copies: list[list[Item]], found: Found) -> list[Item]:
    """Needs their contents. A group that several projects hold unchanged is one."""
    items, groups = [], defaultdict[tuple[str, str], list[Item]](list)
    for item, *others in copies:
        for other in others:
            if item.kind != CONNECTION and other.content.essence() != item.content.essence():
                message = f'This copy of the {NOUNS[item.kind]} "{item.label}" differs from {item.file}, which is used.'
                hint = "If this one is right, import its folder alone."
                found.suspicious.append(Problem("copies-differ", message, hint, other.file))
        if item.kind == GROUP:
            alike = groups[item.id, item.label]
            if any(other.content.essence() == item.content.essence() for other in alike):
                continue
            alike.append(item)
        items.append(item)
    return items


def named(items: list[Item], found: Found) -> dict[str, Item]:
    """Of items with one label, none keeps it: whoever asks for that name may mean any of them."""
    by_label = defaultdict(list)
    for item in items:
        by_label[item.label.lower()].append(item)
    names, taken = {}, set(by_label)
    for rivals in by_label.values():
        if len(rivals) == 1:
            names[rivals[0].label] = rivals[0]
            continue
        for item, mark in zip(rivals, _marks(rivals), strict=True):
            name = f"{item.label}_{mark}"
            while name.lower() in taken:
                name += "_"
            taken.add(name.lower())
            names[name] = item
            message = f'Several {NOUNS[item.kind]}s are labelled "{item.label}". This one comes in as "{name}".'
            found.to_do.append(Problem("same-label", message, "Ask for it by that name.", item.file))
    return names


def keep_environments_apart(item: Item, found: Found) -> None:
    """To one job, Default and default are two environments. To a workspace they would be one."""
    contexts, first = item.content.contexts, dict[str, object]()
    for environment in sorted(contexts, key=lambda name: name != item.content.default):
        texts = {name: entry.text for name, entry in contexts[environment].items()}
        if first.setdefault(environment.lower(), texts) != texts:
            taken = {name.lower() for name in contexts}
            name = next(f"{environment}_{n}" for n in count(2) if f"{environment.lower()}_{n}" not in taken)
            contexts[name] = contexts.pop(environment)
            message = (
                f'The {NOUNS[item.kind]} "{item.label}" has two environments that differ only in letter case.'
                f' Its "{environment}" comes in as "{name}".'
            )
            found.to_do.append(Problem("same-environment", message, f"Rename it with --map {name}=NAME.", item.file))


def _marks(rivals: list[Item]) -> list[str]:
    ways: tuple[Callable[[Item], str], ...] = (
        lambda item: item.project.label,
        lambda item: posixpath.basename(posixpath.dirname(item.name)),
        lambda item: item.id,
    )
    for way in ways:
        marks = [re.sub(r"\W+", "_", way(item), flags=re.ASCII).strip("_") for item in rivals]
        if all(marks) and len({mark.lower() for mark in marks}) == len(rivals):
            return marks
    return [str(number) for number in range(1, len(rivals) + 1)]
