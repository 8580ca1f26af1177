"""Find what groups, jobs, customers and variables were called in earlier revisions, so that history can follow them."""

from collections.abc import Iterator, Mapping

from configsvc.db.history import History
from configsvc.db.queries import OPEN
from configsvc.documents.snapshot import Snapshot
from configsvc.model.renames import Renames
from configsvc.review.renames import find_renames
from configsvc.review.scope.subset import owner_of
from configsvc.store.local.snapshot_cache import RevisionWalker

_FOLDERS = {"group": "schemas/", "job": "schemas/jobs/", "customer": "environments/%/customers/"}


class FormerNames:
    def __init__(self, history: History) -> None:
        self._history = history
        self._walker = RevisionWalker(history)

    def renamed_by(self, number: int) -> tuple[Snapshot, Renames] | None:
        """Return a revision's parent and what the revision renamed, moved or merged, or None if nothing."""
        changes = self._history.changes(number - 1, number) if number > 1 else {}
        if not any(content is None or path.startswith("schemas/") for path, content in changes.items()):
            return None
        new, old = self._walker.to(number), self._walker.to(number - 1)
        return (old, renames) if any(renames := find_renames(old, new)) else None

    def of_schema(self, label: str) -> dict[str, int]:
        """Return the former names of a group or of `jobs/NAME`, each with the revision that ended it."""
        kind, prefix = ("job", "jobs/") if label.startswith("jobs/") else ("group", "")
        return {prefix + name: end for name, end in self.of(kind, label.removeprefix(prefix))}

    def of(self, kind: str, name: str) -> Iterator[tuple[str, int]]:
        """Yield the former names of a group, job or customer, the latest first, with the revision that ended each."""
        waiting = [(name, OPEN)]
        while waiting:
            name, end = waiting.pop(0)
            if (start := self._start(kind, name, end)) and (found := self.renamed_by(start)):
                mapping: Mapping[str, str] = getattr(found[1], f"{kind}s")
                former = [(old, start) for old, new in mapping.items() if new == name]
                waiting += former
                yield from former

    def _start(self, kind: str, name: str, end: int) -> int | None:
        """Return the revision in which a name last came into use before `end`."""
        paths = self._history.paths(f"{_FOLDERS[kind]}{name}")
        own = self._history.versions([path for path in paths if getattr(owner_of(path), kind) == name], end - 1)
        start = None
        for version in sorted((version for versions in own.values() for version in versions), key=lambda v: -v.last):
            if start is None or version.last + 1 >= start:
                start = min(version.first, start or OPEN)
        return start
