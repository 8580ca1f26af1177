"""Find and read Talend Studio's items: context groups, jobs, joblets and connections.

An item is recognised by its XML, not by its folder. Only the latest version of each is imported, once, unless it is
deleted. Each imported item gets a unique name.
"""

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
from configsvc.importers.source_model import Found, ReadOptions
from configsvc.importers.talend.projects import ITEM_FOLDERS, Project, Projects, implicit_settings
from configsvc.model.encoding import MARK_BYTES, decode_for_search
from configsvc.model.problems import Problem, Refusal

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
_NOUNS = {GROUP: "group", JOB: "job", CONNECTION: "connection", JOBLET: "joblet"}


class Entry(NamedTuple):
    """A variable in one environment."""

    type: str
    text: str
    comment: str = ""
    group_id: str = ""
    file: str = ""
    line: int | None = None
    is_built: bool = False
    """Whether the text comes from a built job, so that its quotes are already removed."""


Contexts = dict[str, dict[str, Entry]]
"""Entries keyed by environment, then by variable name."""


@dataclass
class Content:
    contexts: Contexts = field(default_factory=dict)
    default: str | None = None
    settings: dict[str, str] = field(default_factory=dict)
    """A job's settings for the implicit load, or a connection's attributes."""

    def comparison_key(self) -> object:
        """Return the data that must be equal for two copies to count as the same."""
        entries = {(env, name): entry[:2] for env, named in self.contexts.items() for name, entry in named.items()}
        return entries, self.default, self.settings


@dataclass(eq=False)
class Item:
    kind: str
    name: str
    """The name of its file in the source."""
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
        """Return the folder of the built job that contains this copy, if any."""
        found = re.match(r"(.*/|)items/", self.name)
        return found[1] if found else None


def is_xml(head: bytes) -> bool:
    return head.lstrip(MARK_BYTES + b"\0 \t\r\n").startswith(b"<")


def item_files(source: Source) -> dict[str, tuple[str | None, str | None]]:
    """Pair each .item file with the .properties file that describes it. Their names can differ in case."""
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
    """Read an item's metadata without its content. Return None for a kind of item that has no contexts."""
    head = source.head(name) if name else b""
    root = _ROOT.search(decode_for_search(head)) if is_xml(head) else None
    metadata = source.xml(description) if description and (root or _may_describe(source.read(description))) else None
    item_element = (
        next((element for element in metadata.each("*") if element.tag in _DESCRIBED_AS), None)
        if metadata is not None
        else None
    )
    if root is None and item_element is None:
        return None
    named = re.fullmatch(r"(.*?)(?:_(\d+\.\d+))?", posixpath.basename(stem), re.DOTALL)
    assert named
    properties = _attributes(metadata, "Property")
    extra = (
        {entry.get("key"): entry.get("value", "") for entry in metadata.each("*/*[@key]")}
        if metadata is not None
        else {}
    )
    return Item(
        root[1] if root else _DESCRIBED_AS[item_element.tag if item_element is not None else ""],
        name or "",
        source.display_path(name or f"{stem}.item"),
        properties.get("label") or named[1],
        version(properties.get("version") or named[2] or ""),
        projects.of(stem),
        properties.get("id", ""),
        (properties.get("description") or properties.get("purpose", "")).strip(),
        None if item_element is None else item_element.get("defaultContext"),
        _attributes(metadata, "ItemState").get("deleted") == "true",
        extra.get("modified_date") or properties.get("modificationDate", ""),
    )


def version(text: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall("[0-9]{1,9}", text))


def read_content(source: Source, item: Item) -> Content:
    """Read an item's contexts and settings."""
    # Screenshots are removed first, since the parser rescans an unfinished attribute for each MiB of it.
    content = _SCREENSHOT.sub(rb'\1""', source.read(item.name))
    root = parse_xml(content, item.file, lambda path: path[-1] in _WANTED, source.warnings.append)
    elements = [root] if root.tag == item.kind else root.each(item.kind)
    if not elements and (item.kind == JOB or root.tag != "XMI"):
        message = f"The file does not contain the {item.kind} that its .properties describes."
        raise Refusal(Problem("bad-item", message, "Restore it, or import a copy without both files.", item.file))
    if item.kind == CONNECTION:
        return Content(settings=dict(elements[0].attrib) if elements else {})
    if item.kind == GROUP:
        contexts = _contexts(elements, item.file)
        return Content(contexts, default_environment_of(contexts, item.default))
    contexts = _contexts(elements[0].each("context"), item.file)
    settings = implicit_settings(element.attrib for element in elements[0].each("parameters/elementParameter"))
    return Content(contexts, default_environment_of(contexts, elements[0].get("defaultContext")), settings)


def default_environment_of(contexts: Contexts, stated: str | None) -> str | None:
    """Choose the default environment: the stated one, else one that differs only in case, else the first."""
    alike = (name for name in contexts if name.lower() == (stated or "default").lower())
    return stated if stated in contexts else next(alike, next(iter(contexts), None))


def _may_describe(content: bytes) -> bool:
    return is_xml(content) and any(tag.encode() in content.replace(b"\0", b"") for tag in _DESCRIBED_AS)


def _attributes(metadata: Element | None, tag: str) -> dict[str, str]:
    found = metadata.each(tag) if metadata is not None else []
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
        # Every job repeats its groups' strings, so interning them saves memory.
        name, type, text, comment, group_id = (
            intern(element.get(key, "")) for key in ("name", "type", "value", "comment", "repositoryContextId")
        )
        if name:
            yield name, Entry(type, text, comment, "" if group_id == "built-in" else group_id, file, element.line)


def latest(items: list[Item], found: Found) -> list[list[Item]]:
    """Return the copies of each item's latest version, with the most trustworthy copy first."""
    projects = {(item.id, item.label.lower()): item.project.label for item in items if item.project.label}
    ids = defaultdict(set)
    for item in items:
        if item.id:
            ids[item.kind, item.project.label, item.label.lower(), item.version].add(item.id)
    versions = defaultdict(list)
    for item in items:
        project = item.project.label or projects.get((item.id, item.label.lower()), "")
        # Studio ignores an item without its .properties, so such an item is a stray copy of the real one.
        originals = ids[item.kind, item.project.label, item.label.lower(), item.version]
        identity = item.id or (min(originals) if len(originals) == 1 else posixpath.dirname(item.name))
        versions[item.kind, project, identity, item.label.lower()].append(item)
    return [copies for candidates in versions.values() if (copies := list(_latest(candidates, found)))]


def _latest(candidates: list[Item], found: Found) -> Iterator[Item]:
    candidates.sort(key=_rank, reverse=True)
    best = candidates[0]
    for item in candidates:
        what = f'{_NOUNS[item.kind]} "{item.label}"'
        if item.is_deleted or best.is_deleted:
            found.left_out.append(Problem("deleted", f"The {what} is in the recycle bin.", file=item.file))
        elif item.version != best.version:
            message = f"Version {'.'.join(map(str, item.version))} of the {what} is not the latest."
            found.left_out.append(Problem("old-version", message, file=item.file))
        elif item.kind == JOBLET:
            message = f"The {what} is not imported: the jobs that use it have their own copies of its variables."
            found.left_out.append(Problem("joblet", message, file=item.file))
        elif item.name:
            yield item
        elif item is best:
            message = f"The {what} is described, but its .item file is missing."
            found.to_do.append(Problem("item-missing", message, "Restore it, and import again.", item.file))


def _rank(item: Item) -> tuple[tuple[int, ...], bool, bool, bool, bool, str]:
    is_in_place = item.name.removeprefix(item.project.folder).partition("/")[0] in ITEM_FOLDERS
    return item.version, bool(item.name), bool(item.id), item.build is None, is_in_place, item.modified


def deduplicate(copies: list[list[Item]], found: Found) -> list[Item]:
    """Choose one copy of each item, whose content must be loaded. Identical groups in several projects are merged."""
    items, groups = [], defaultdict[tuple[str, str], list[Item]](list)
    for item, *others in copies:
        for other in others:
            if item.kind != CONNECTION and other.content.comparison_key() != item.content.comparison_key():
                message = (
                    f'This copy of the {_NOUNS[item.kind]} "{item.label}" differs from {item.file}, which is used.'
                )
                hint = "If this one is right, import its folder alone."
                found.suspicious.append(Problem("copies-differ", message, hint, other.file))
        if item.kind == GROUP:
            alike = groups[item.id, item.label]
            if any(other.content.comparison_key() == item.content.comparison_key() for other in alike):
                continue
            alike.append(item)
        items.append(item)
    return items


def by_unique_name(items: list[Item], found: Found) -> dict[str, Item]:
    """Give each item a unique name. If several share a label, all get a suffix, since the label could mean any."""
    by_label = defaultdict(list)
    for item in items:
        by_label[item.label.lower()].append(item)
    names, taken = {}, set(by_label)
    for candidates in by_label.values():
        if len(candidates) == 1:
            names[candidates[0].label] = candidates[0]
            continue
        for item, suffix in zip(candidates, _suffixes(candidates), strict=True):
            name = f"{item.label}_{suffix}"
            while name.lower() in taken:
                name += "_"
            taken.add(name.lower())
            names[name] = item
            message = f'Several {_NOUNS[item.kind]}s are labelled "{item.label}". This one is imported as "{name}".'
            found.to_do.append(Problem("same-label", message, "Refer to it by that name.", item.file))
    return names


def rename_case_clashes(item: Item, found: Found, options: ReadOptions) -> None:
    """Rename environments that differ only in case. A job tells them apart, but a workspace would merge them.

    They are left to be merged if `--prefer` settles that merge, unless the new name is already known.
    """
    merged, known = ({name.lower() for name in names} for names in (options.merged, options.environments))
    contexts, first = item.content.contexts, dict[str, object]()
    for environment in sorted(contexts, key=lambda name: name != item.content.default):
        texts = {name: entry.text for name, entry in contexts[environment].items()}
        if first.setdefault(environment.lower(), texts) != texts:
            taken = {name.lower() for name in contexts}
            name = next(f"{environment}_{n}" for n in count(2) if f"{environment.lower()}_{n}" not in taken)
            if environment.lower() in merged and name.lower() not in known:
                continue
            contexts[name] = contexts.pop(environment)
            message = (
                f'The {_NOUNS[item.kind]} "{item.label}" has two environments that differ only in letter case.'
                f' Its "{environment}" is imported as "{name}".'
            )
            hint = f"Rename or merge it with --map {name}=NAME."
            found.to_do.append(Problem("same-environment", message, hint, item.file, environment=name))


def _suffixes(candidates: list[Item]) -> list[str]:
    """Choose suffixes that distinguish items with the same label: their projects, folders, ids or else numbers."""
    ways: tuple[Callable[[Item], str], ...] = (
        lambda item: item.project.label,
        lambda item: posixpath.basename(posixpath.dirname(item.name)),
        lambda item: item.id,
    )
    for way in ways:
        suffixes = [re.sub(r"\W+", "_", way(item), flags=re.ASCII).strip("_") for item in candidates]
        if all(suffixes) and len({suffix.lower() for suffix in suffixes}) == len(candidates):
            return suffixes
    return [str(number) for number in range(1, len(candidates) + 1)]
