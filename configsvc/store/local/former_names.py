"""Find what groups, jobs, customers and variables were called in earlier revisions, so that history can follow them."""

from collections.abc import Iterator, Mapping
from functools import cache

from configsvc.db.history import History
from configsvc.db.queries import OPEN
from configsvc.documents.snapshot import Snapshot
from configsvc.model.renames import Renames
from configsvc.model.revisions import FormerName
from configsvc.review.renames import find_renames
from configsvc.review.scope.subset import owner_of
from configsvc.store.local.snapshot_cache import RevisionWalker

_FOLDERS = {"group": "schemas/", "job": "schemas/jobs/", "customer": "environments/%/customers/"}


class FormerNames:
    def __init__(self, history: History) -> None:
        self.history = history
        self._walker = RevisionWalker(history)
        self.renamed_by = cache(self._renamed_by)

    def _renamed_by(self, number: int) -> tuple[Snapshot, Renames] | None:
        """Return a revision's parent and what the revision renamed, moved or merged, or None if nothing."""
        changes = self.history.changes(number - 1, number) if number > 1 else {}
        if not any(content is None or path.startswith("schemas/") for path, content in changes.items()):
            return None
        new, old = self._walker.to(number), self._walker.to(number - 1)
        return (old, renames) if any(renames := find_renames(old, new)) else None

    def of_schema(self, label: str) -> list[FormerName]:
        """Return the former names of a group or of `jobs/NAME`."""
        kind, prefix = ("job", "jobs/") if label.startswith("jobs/") else ("group", "")
        return [former._replace(name=prefix + former.name) for former in self.of(kind, label.removeprefix(prefix))]

    def of(self, kind: str, name: str) -> Iterator[FormerName]:
        """Yield the former names of a group, job or customer, the latest first."""
        waiting = [FormerName(name, self._start(kind, name, OPEN), OPEN)]
        while waiting:
            name, start, _ = waiting.pop(0)
            if found := self.renamed_by(start):
                mapping: Mapping[str, str] = getattr(found[1], f"{kind}s")
                former = [
                    FormerName(old, self._start(kind, old, start), start) for old in mapping if mapping[old] == name
                ]
                waiting += former
                yield from former

    def _start(self, kind: str, name: str, end: int) -> int:
        """Return the revision in which a name last came into use before `end`, or 0 if it never did."""
        paths = self.history.paths(f"{_FOLDERS[kind]}{name}")
        own = self.history.versions([path for path in paths if getattr(owner_of(path), kind) == name], end - 1)
        start = 0
        for version in sorted((version for versions in own.values() for version in versions), key=lambda v: -v.last):
            if not start or version.last + 1 >= start:
                start = min(version.first, start or OPEN)
        return start
