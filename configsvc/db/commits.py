"""Write one revision in the caller's transaction. The work depends only on the size of the change."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from sqlalchemy import Connection, bindparam, func, insert, select, update

from configsvc.db.backend import Backend
from configsvc.db.queries import OPEN, anchor, batches, find_revision
from configsvc.db.secret_marks import SecretMarks
from configsvc.db.tables import blobs, documents, group_versions, last_changes, projects, revisions, sources
from configsvc.model.revisions import Authorship, Revision, Touched, changed_digest, content_hash, tree_digest

_IS_OPEN = (documents.c.project == bindparam("of_project")) & (documents.c.last_revision == OPEN)
_OPEN_DOCUMENTS = select(documents.c.path, documents.c.hash, documents.c.first_revision).where(
    _IS_OPEN, documents.c.path.in_(bindparam("paths", expanding=True))
)
_CLOSE_DOCUMENT = update(documents).where(_IS_OPEN, documents.c.path == bindparam("of_path"))
_NEXT_VERSION = (
    insert(group_versions)
    .values(
        version=select(func.coalesce(func.max(group_versions.c.version), 0) + 1)
        .where(
            group_versions.c.project == bindparam("of_project"),
            group_versions.c.folded_environment == bindparam("of_environment"),
            group_versions.c.group_name == bindparam("of_group"),
        )
        .scalar_subquery()
    )
    .inline()
)


class Writer:
    def __init__(self, backend: Backend, connection: Connection, project: str) -> None:
        self._backend = backend
        self._connection = connection
        self._project = project

    def commit(
        self,
        parent: int,
        changes: Mapping[str, bytes | None],
        authorship: Authorship,
        touched: Iterable[Touched],
        now: datetime,
        source: str | None,
        renamed: Iterable[tuple[str, str]] = (),
    ) -> Revision | None:
        """Write the revision after `parent`, or return None if the head is not `parent`."""
        if not self.move_head(parent):
            return None
        revision = self.add_revision(parent, changes, authorship, now, renamed)
        self.add_touched(revision.number, touched)
        if source is not None:
            self.add_source(source, revision.number)
        return revision

    def move_head(self, parent: int) -> bool:
        """Advance the head by compare-and-swap. The winner locks the project's row until its transaction ends."""
        if parent == 0:
            first = self._backend.insert(projects).values(name=self._project, head=1).on_conflict_do_nothing()
            return self._connection.execute(first, execution_options={"preserve_rowcount": True}).rowcount == 1
        if not 0 < parent < OPEN - 1:
            return False
        swap = update(projects).where(projects.c.name == self._project, projects.c.head == parent)
        return self._connection.execute(swap.values(head=parent + 1)).rowcount == 1

    def add_revision(
        self,
        parent: int,
        changes: Mapping[str, bytes | None],
        authorship: Authorship,
        now: datetime,
        renamed: Iterable[tuple[str, str]] = (),
    ) -> Revision:
        previous = find_revision(self._connection, self._project, parent)
        digest = previous.digest if previous else tree_digest({})
        if any(path.startswith("schemas/") for path in changes):
            SecretMarks(self._backend, self._connection, self._project).add(
                parent + 1, self._head_contents(changes), changes, renamed
            )
        for paths in batches(changes):
            digest = self._change_documents(parent, digest, {path: changes[path] for path in paths})
        revision = Revision(parent + 1, digest, now.astimezone(UTC), *authorship[:4])
        self._connection.execute(insert(revisions), {"project": self._project, **revision._asdict()})
        return revision

    def add_touched(self, number: int, touched: Iterable[Touched]) -> None:
        environment_names: dict[tuple[str, str], str] = {}
        variables: set[tuple[str, str, str]] = set()
        for environment, group, names in touched:
            folded = environment.casefold()
            environment_names[folded, group] = environment
            variables.update((folded, group, name) for name in names)

        def row(folded: str, group: str, **others: str) -> dict[str, object]:
            key = {"project": self._project, "folded_environment": folded, "group_name": group}
            return {**key, "revision": number, **others}

        for batch in batches(
            row(folded, group, environment=name, of_project=self._project, of_environment=folded, of_group=group)
            for (folded, group), name in environment_names.items()
        ):
            self._connection.execute(_NEXT_VERSION, batch)
        change = self._backend.insert(last_changes)
        change = change.on_conflict_do_update(
            index_elements=list(last_changes.primary_key), set_={"revision": change.excluded.revision}
        )
        for batch in batches(row(folded, group, variable=name) for folded, group, name in sorted(variables)):
            self._connection.execute(change, batch)

    def add_source(self, commit: str, number: int) -> None:
        source = self._backend.insert(sources).values(project=self._project, git_commit=commit, revision=number)
        self._connection.execute(
            source.on_conflict_do_update(
                index_elements=list(sources.primary_key), set_={"revision": number}, where=sources.c.revision < number
            )
        )

    def _head_contents(self, paths: Iterable[str]) -> dict[str, bytes]:
        """Return the head revision's content for those of these paths that it has."""
        query = _OPEN_DOCUMENTS.with_only_columns(documents.c.path, blobs.c.content).join_from(documents, blobs)
        return {
            path: content
            for batch in batches(paths)
            for path, content in self._connection.execute(query, {"of_project": self._project, "paths": batch})
        }

    def _change_documents(self, parent: int, digest: str, changes: Mapping[str, bytes | None]) -> str:
        """Apply the changes to the documents table, and return the new tree digest."""
        project = self._project
        contents = {path: content for path, content in changes.items() if content is not None}
        added = {path: content_hash(content) for path, content in contents.items()}
        removed: dict[str, str] = {}
        closed = []
        current = self._connection.execute(_OPEN_DOCUMENTS, {"of_project": project, "paths": list(changes)})
        for path, old, first in current:
            if added.get(path) == old:
                del added[path]
            else:
                removed[path] = old
                ending = {"last_revision": parent, "anchor": anchor(first, parent)}
                closed.append({"of_project": project, "of_path": path, **ending})
        if closed:
            self._connection.execute(_CLOSE_DOCUMENT, closed)
        if added:
            self._connection.execute(
                self._backend.insert(blobs).on_conflict_do_nothing(),
                [{"project": project, "hash": new, "content": contents[path]} for path, new in added.items()],
            )
            span = {"first_revision": parent + 1, "last_revision": OPEN, "anchor": anchor(parent + 1, OPEN)}
            self._connection.execute(
                insert(documents),
                [{"project": project, "path": path, "hash": new, **span} for path, new in added.items()],
            )
        return changed_digest(digest, removed, added)
