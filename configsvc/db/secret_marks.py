"""Record which variables have been marked secret, so that no reader has to search the history for them.

The work grows with the documents that a revision changes, and with the names that a newly marked variable has had.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from sqlalchemy import Connection, insert, select

from configsvc.db.access import renew_stamp
from configsvc.db.backend import Backend
from configsvc.db.queries import OPEN, batches
from configsvc.db.tables import blobs, documents, projects, renames, secrets
from configsvc.documents.contents import InMemory
from configsvc.documents.secret_names import secret_changes, with_aliases
from configsvc.documents.snapshot import Snapshot


class SecretMarks:
    def __init__(self, backend: Backend, connection: Connection, project: str) -> None:
        self._backend = backend
        self._connection = connection
        self._project = project

    def add(
        self,
        revision: int,
        before: Mapping[str, bytes],
        changes: Mapping[str, bytes | None],
        renamed: Iterable[tuple[str, str]] = (),
    ) -> None:
        """Record a revision's secrets and renames. `before` has the changed documents as they were in its parent.

        `renamed` has old and new names that the changed documents may not show, as after a merge.
        """
        after = {path: content for path, content in changes.items() if content is not None}
        marked, others = secret_changes(Snapshot(InMemory(before)), Snapshot(InMemory(after)), changes)
        for old, new in renamed:
            others[new].add(old)
        own = {"project": self._project, "revision": revision}
        for rows in batches(own | {"variable": name, "others": json.dumps(sorted(others[name]))} for name in others):
            self._connection.execute(insert(renames), rows)
        marked |= {other for name in self._known(set(others)) for other in others[name]}
        names = with_aliases(marked - self._known(marked), self._other_names)
        for batch in batches({"project": self._project, "variable": name} for name in sorted(names)):
            self._connection.execute(self._backend.insert(secrets).on_conflict_do_nothing(), batch)
        if names:
            renew_stamp(self._connection, self._project)

    def _known(self, names: set[str]) -> set[str]:
        query = select(secrets.c.variable).where(secrets.c.project == self._project)
        found = (self._connection.scalars(query.where(secrets.c.variable.in_(batch))) for batch in batches(names))
        return {name for batch in found for name in batch}

    def _other_names(self, names: set[str]) -> Iterator[str]:
        query = select(renames.c.others).where(renames.c.project == self._project)
        for batch in batches(names):
            for others in self._connection.scalars(query.where(renames.c.variable.in_(batch))).all():
                yield from json.loads(others)


def mark_history(backend: Backend, connection: Connection) -> None:
    """Record the marks of all revisions, for a store whose format had none. Each document is read at most twice."""
    row = documents.c
    for project in connection.scalars(select(projects.c.name)).all():
        own = select(row.path, row.hash, row.first_revision, row.last_revision).where(row.project == project)
        added: dict[int, dict[str, str]] = defaultdict(dict)
        removed: dict[int, dict[str, str]] = defaultdict(dict)
        for path, digest, first, last in connection.execute(own):
            added[first][path] = removed[last + 1][path] = digest
        marks = SecretMarks(backend, connection, project)
        for number in sorted({*added, *removed} - {OPEN + 1}):
            if any(path.startswith("schemas/") for path in (*added[number], *removed[number])):
                before, after = (_contents(connection, project, side[number]) for side in (removed, added))
                marks.add(number, before, dict.fromkeys(before) | after)


def _contents(connection: Connection, project: str, tree: Mapping[str, str]) -> dict[str, bytes]:
    query = select(blobs.c.hash, blobs.c.content).where(blobs.c.project == project)
    found: dict[str, bytes] = {}
    for batch in batches(set(tree.values())):
        found.update(connection.execute(query.where(blobs.c.hash.in_(batch))).all())
    return {path: found[digest] for path, digest in tree.items()}
