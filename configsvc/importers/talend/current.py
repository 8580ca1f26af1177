"""Which items count: the latest version of each, once, unless it is deleted. No two get the same name."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count

from configsvc.importers.found import Found
from configsvc.importers.talend.items import CONNECTION, GROUP, JOB, JOBLET, Item
from configsvc.importers.talend.projects import ITEM_FOLDERS
from configsvc.model.problems import Problem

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
