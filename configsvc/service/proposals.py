"""A request's documents against any head: what they become, what they would do, and which work they are."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from configsvc.model.changes import Diff
from configsvc.model.documents import applied
from configsvc.model.problems import Problem, refuse_errors
from configsvc.model.requests import ChangeRequest, Protection
from configsvc.review.effects import reached
from configsvc.review.merge import Contents, changed, merge, subject

Edits: TypeAlias = Mapping[str, bytes | None]
Subjects: TypeAlias = Mapping[str, list[str]]


def rebased(base: Contents, changes: Edits, head: Contents) -> dict[str, bytes | None]:
    """The changes that do to `head` what these did to `base`. Refuses a conflict."""
    merged = merge(base, applied(base, changes), head, files=changes)
    message, hint = "This was changed in another way since the request was made.", "Pull, then push again."
    conflicts = [
        Problem("conflict", message, hint, file, variable=subject(file, keys) if keys else None)
        for file, keys, *_ in merged.conflicts
    ]
    refuse_errors([*conflicts, *merged.unreadable])
    result = merged.documents
    return {path: result.get(path) for path in sorted(changes) if head.get(path) != result.get(path)}


def guarding(protections: Iterable[Protection], diff: Diff) -> list[Protection]:
    names = {name.casefold() for name in reached(diff)}
    return [item for item in protections if item.environment.casefold() in names]


def subjects_of(before: Contents, changes: Edits) -> Subjects:
    return {path: changed(path, before.get(path, b""), content or b"") for path, content in changes.items()}


def overlap(one: Subjects, other: Subjects) -> bool:
    return any(one[path] == other[path] or set(one[path]) & set(other[path]) for path in one.keys() & other.keys())


def includes(new: Subjects, old: Subjects) -> bool:
    """Whether the new work says something of all that the old one changes."""
    return all(
        path in new and (set(names) <= set(new[path]) if names else not new[path]) for path, names in old.items()
    )


def under(request: ChangeRequest, guards: list[Protection]) -> ChangeRequest:
    """A request that no longer reaches anything protected still takes one approval."""
    required = max((guard.approvals for guard in guards), default=1)
    return request._replace(environments=tuple(guard.environment for guard in guards), required=required)
