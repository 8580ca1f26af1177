"""Rebase a change request's edits onto a later head, and tell whether two sets of edits change the same things."""

from collections.abc import Mapping
from typing import TypeAlias

from configsvc.documents.contents import applied
from configsvc.model.problems import Problem, refuse_errors
from configsvc.review.merge.documents import Contents, changed, merge, subject

Edits: TypeAlias = Mapping[str, bytes | None]
"""Each document's new content by its path. None deletes it."""
Subjects: TypeAlias = Mapping[str, list[str]]
"""The names, such as variables, that edits change in each document, by its path."""


def rebased(base: Contents, changes: Edits, head: Contents) -> dict[str, bytes | None]:
    """Return the edits that do to `head` what these did to `base`. A conflict raises a Refusal."""
    merged = merge(base, applied(base, changes), head, files=changes)
    message, hint = "This was changed in another way since the request was made.", "Pull, then push again."
    conflicts = [
        Problem("conflict", message, hint, file, variable=subject(file, keys) if keys else None)
        for file, keys, *_ in merged.conflicts
    ]
    refuse_errors([*conflicts, *merged.unreadable])
    result = merged.documents
    return {path: result.get(path) for path in sorted(changes) if head.get(path) != result.get(path)}


def subjects_of(before: Contents, changes: Edits) -> Subjects:
    """Return the names that these edits change in each document."""
    return {path: changed(path, before.get(path, b""), content or b"") for path, content in changes.items()}


def overlap(one: Subjects, other: Subjects) -> bool:
    """Return whether two sets of edits change something in common."""
    return any(one[path] == other[path] or set(one[path]) & set(other[path]) for path in one.keys() & other.keys())


def includes(new: Subjects, old: Subjects) -> bool:
    """Return whether the new edits change everything that the old ones change."""
    return all(
        path in new and (set(names) <= set(new[path]) if names else not new[path]) for path, names in old.items()
    )
