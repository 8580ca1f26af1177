"""Merge two edited versions of a set of documents, variable by variable. All must be UTF-8 with LF line ends.

The result has every change that only one side made, including comments and order. If both sides changed the same
part differently, that is a conflict.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple, TypeAlias

from configsvc.documents.layout import is_rollout
from configsvc.documents.yaml.positions import Keys
from configsvc.model.problems import Problem, Refusal
from configsvc.review.merge import data, text
from configsvc.review.merge.data import VARIABLE_SECTIONS, Clash, Part, Side

Contents: TypeAlias = Mapping[str, bytes]


class Conflict(NamedTuple):
    file: str
    keys: Keys
    """The path to the part within the file. It is empty if one side deleted the file and the other changed it."""
    mine: "Part | None"
    """My version, or None if I deleted it. It is unpublished, so it may contain a secret by mistake."""
    theirs: "Part | None"
    base: "Part | None" = None


class Merge(NamedTuple):
    documents: dict[str, bytes]
    """The merged documents, with each conflict resolved in favour of the side to keep."""
    conflicts: list[Conflict]
    unreadable: list[Problem]
    """The problems of my documents that need merging but cannot be parsed. Those are left unchanged."""


def merge(base: Contents, mine: Contents, theirs: Contents, keep: Side = "mine", files: Collection[str] = ()) -> Merge:
    """Merge the given files, or all files."""
    result = Merge({}, [], [])
    for file in sorted(files or {*mine, *theirs}):
        old, ours, other = base.get(file), mine.get(file), theirs.get(file)
        if old == b"":
            # An empty document says only that its environment or customer exists, as a folder does.
            ours = b"" if ours is None and other and _has_folder(mine, file) else ours
            other = b"" if other is None and ours and _has_folder(theirs, file) else other
        if old in (ours, other) or ours == other:
            content = other if ours == old else ours
        elif ours is None or other is None:
            result.conflicts.append(Conflict(file, (), None if ours is None else {}, None if other is None else {}))
            content = ours if keep == "mine" else other
        else:
            try:
                content, clashes = _merge_document(file, old or b"", ours, other, keep)
                result.conflicts.extend(Conflict(file, *clash) for clash in clashes)
            except Refusal as refusal:
                result.unreadable.extend(refusal.problems)
                content = ours
        if content is not None:
            result.documents[file] = content
    return result


def missing_changes(base: Contents, mine: Contents, theirs: Contents) -> list[tuple[str, str | None]]:
    """List their changes that my side lacks, each as a file and a `subject`, or None for the file or its comments."""
    merged, found = merge(base, mine, theirs, "theirs"), list[tuple[str, str | None]]()
    unreadable = {problem.file for problem in merged.unreadable}
    for file in sorted({*mine, *merged.documents}):
        ours, result = mine.get(file), merged.documents.get(file)
        if ours != result or file in unreadable:
            names = [] if ours is None or result is None else changed(file, ours, result)
            found += [(file, name) for name in names] or [(file, None)]
    return found


def changed(file: str, old: bytes, new: bytes) -> list[str]:
    """List the subjects whose data differs. The list is empty if either version cannot be parsed."""
    try:
        before, after = data.read(file, old), data.read(file, new)
    except Refusal:
        return []
    for section in VARIABLE_SECTIONS if file.startswith("schemas/") else ():
        before.setdefault(section, {})
        after.setdefault(section, {})
    return list(dict.fromkeys(subject(file, keys) for keys, _ in data.differences(before, after)))


def subject(file: str, keys: Keys) -> str:
    """Name the variable that these keys lead to, with its group if the file has one, or else return the top key."""
    *folders, name = file.split("/")
    stem = name.rpartition(".")[0]
    if folders[0] == "schemas" and keys[0] in VARIABLE_SECTIONS and keys[1:]:
        return f"{'job' if folders[1:] else stem}.{keys[1]}"
    if folders[0] == "schemas" and keys[:2] == ("fallback", "values") and keys[2:]:
        return keys[2] if folders[1:] else f"{stem}.{keys[2]}"
    if is_rollout(file) and keys[0] == "set":
        return keys[-1]
    return f"{stem}.{keys[0]}" if folders[0] == "environments" and len(folders) == 2 else keys[0]


def _merge_document(file: str, old: bytes, ours: bytes, other: bytes, keep: Side) -> tuple[bytes, list[Clash]]:
    base = data.read(file, old)
    mine, theirs = data.read(file, ours, base), data.read(file, other, base)
    clashes: list[Clash] = []
    merged = data.merge(base, mine, theirs, keep, clashes)
    return text.write(file, merged, [old.decode(), ours.decode(), other.decode()], [base, mine, theirs]), clashes


def _has_folder(documents: Contents, file: str) -> bool:
    folder = f"{file.rpartition('.')[0]}/"
    return any(path.startswith(folder) for path in documents)
