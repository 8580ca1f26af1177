"""One project's revisions, tags and git sources. A revision is whole or absent, and never changes.

No answer holds anything of another project. Times must have a zone, and come back in UTC.
"""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from itertools import chain, islice
from typing import NamedTuple

from sqlalchemy import Select, bindparam, select

from configsvc.model.access import OWNER, AuditEntry, Grant
from configsvc.model.revisions import Authorship, Extent, LogEntry, Revision, Tag, Touched
from configsvc.store.access import restamp
from configsvc.store.audit import add_entries
from configsvc.store.commits import Writer
from configsvc.store.log import Log, read_environments
from configsvc.store.revision_times import number_at
from configsvc.store.rows import REVISIONS, batches, find_revision, find_revisions, require_revision
from configsvc.store.spans import OPEN, anchors_around
from configsvc.store.tables import (
    blobs,
    documents,
    group_versions,
    last_changes,
    projects,
    revisions,
    secrets,
    sources,
    tags,
)
from configsvc.store.transactions import Transactions

_HEAD = REVISIONS.where(
    revisions.c.number == select(projects.c.head).where(projects.c.name == bindparam("project")).scalar_subquery()
)


class Version(NamedTuple):
    """A document's content from one revision to another."""

    first: int
    last: int
    hash: str


class History:
    def __init__(self, transactions: Transactions, project: str) -> None:
        self._transactions = transactions
        self.project = project
        self._tags = select(*(tags.c[field] for field in Tag._fields)).where(tags.c.project == project)

    def head(self) -> Revision | None:
        with self._transactions.reading() as connection:
            row = connection.execute(_HEAD, {"project": self.project}).first()
        return Revision(*row) if row else None

    def revision(self, number: int) -> Revision | None:
        with self._transactions.reading() as connection:
            return find_revision(connection, self.project, number)

    def revisions(self, numbers: Collection[int]) -> dict[int, Revision]:
        with self._transactions.reading() as connection:
            return find_revisions(connection, self.project, numbers)

    def revision_at(self, time: datetime) -> Revision | None:
        """The one that was the head then, allowing for revisions that a wrong clock has dated."""
        with self._transactions.reading() as connection:
            number = number_at(connection, self.project, time, self._transactions.now())
            return find_revision(connection, self.project, number)

    def tree(self, number: int) -> dict[str, str]:
        """Each document's hash by its path, in no particular order. Empty for 0; refuses an unknown revision."""
        if number == 0:
            return {}
        with self._transactions.reading() as connection:
            require_revision(connection, self.project, number)
            return dict(connection.execute(self._rows_of(number)).all())

    def changes(self, old: int, new: int) -> dict[str, str | None]:
        """What makes one revision's tree of another's: each hash by its path, and None for what is removed."""

        def only_in(number: int, other: int) -> Select[str, str]:
            is_outside = documents.c.first_revision > other if other < number else documents.c.last_revision < other
            return self._rows_of(number).where(is_outside)

        with self._transactions.reading() as connection:
            gone: dict[str, str | None] = dict.fromkeys(connection.scalars(only_in(old, new)))
            return gone | dict(connection.execute(only_in(new, old)).all())

    def versions(self, paths: Collection[str], until: int = OPEN) -> dict[str, list[Version]]:
        """What each of these documents has held up to a revision, the newest first."""
        row = documents.c
        query = select(row.path, row.first_revision, row.last_revision, row.hash).order_by(row.last_revision.desc())
        query = query.where(row.project == self.project, row.first_revision <= until)
        found: dict[str, list[Version]] = {path: [] for path in paths}
        with self._transactions.reading() as connection:
            for batch in batches(paths):
                for path, *version in connection.execute(query.where(row.path.in_(batch))):
                    found[path].append(Version(*version))
        return found

    def paths(self, start: str) -> list[str]:
        """Return the paths in any revision whose start matches this SQL LIKE pattern."""
        query = select(documents.c.path).distinct().where(documents.c.project == self.project)
        with self._transactions.reading() as connection:
            return list(connection.scalars(query.where(documents.c.path.like(f"{start}%"))))

    def touching(self, groups: Collection[str] | None) -> dict[int, set[str]]:
        """The revisions that touched any of these groups, or any at all, each with those environments, casefolded."""
        row = group_versions.c
        query = select(row.revision, row.folded_environment).distinct().where(row.project == self.project)
        queries = [query] if groups is None else [query.where(row.group_name.in_(some)) for some in batches(groups)]
        found: dict[int, set[str]] = {}
        with self._transactions.reading() as connection:
            for number, environment in chain.from_iterable(map(connection.execute, queries)):
                found.setdefault(number, set()).add(environment)
        return found

    def secrets(self) -> frozenset[str]:
        """The `lasting_name` of each variable that a revision has marked secret, under this name or another."""
        with self._transactions.reading() as connection:
            return frozenset(connection.scalars(select(secrets.c.variable).where(secrets.c.project == self.project)))

    def contents(self, hashes: Collection[str]) -> dict[str, bytes]:
        """A hash that this project never held is left out."""
        query = select(blobs.c.hash, blobs.c.content).where(blobs.c.project == self.project)
        with self._transactions.reading() as connection:
            return {
                found: content
                for batch in batches(hashes)
                for found, content in connection.execute(query.where(blobs.c.hash.in_(batch))).all()
            }

    def commit(
        self,
        parent: int,
        changes: Mapping[str, bytes | None],
        authorship: Authorship,
        touched: Iterable[Touched],
        now: datetime,
        source: str | None = None,
    ) -> Revision | None:
        """The revision after `parent`, durable on return; None if the head was not `parent`, which is 0 at first.

        None as a content deletes the path.
        """
        with self._transactions.writing() as connection:
            writer = Writer(self._transactions.backend, connection, self.project)
            return writer.commit(parent, changes, authorship, touched, now, source)

    def add_source(self, commit: str, revision: int) -> None:
        """A git commit that holds exactly that revision's documents. It keeps the highest revision it was given."""
        with self._transactions.writing() as connection:
            require_revision(connection, self.project, revision)
            Writer(self._transactions.backend, connection, self.project).add_source(commit, revision)

    def sources(self, after: int) -> dict[str, int]:
        """The revision of each git commit, for revisions later than `after`."""
        query = select(sources.c.git_commit, sources.c.revision).where(
            sources.c.project == self.project, sources.c.revision > min(max(after, 0), OPEN)
        )
        with self._transactions.reading() as connection:
            return {row.git_commit: row.revision for row in connection.execute(query)}

    def log(
        self,
        environment: str | None,
        group: str | None,
        limit: int,
        within: Grant = OWNER.grant,
        with_versions: bool = True,
        among: Iterable[int] | None = None,
    ) -> list[LogEntry]:
        """The newest first. With a filter or a scope: only revisions that touched it, and the matching versions.

        `among` has the numbers to give, where the caller has chosen them.
        """
        numbers = None if among is None else list(islice(among, max(limit, 0)))
        with self._transactions.reading() as connection:
            return Log(connection, self.project, environment, group, within).entries(limit, with_versions, numbers)

    def extents(
        self, environment: str | None, group: str | None, within: Grant, numbers: Collection[int], named: int
    ) -> dict[int, Extent]:
        """Of the versions that `log` gives for each of these revisions."""
        with self._transactions.reading() as connection:
            return Log(connection, self.project, environment, group, within).extents(numbers, named)

    def environments_of(self, numbers: Collection[int]) -> dict[int, set[str]]:
        """The environments that each revision touched, casefolded."""
        with self._transactions.reading() as connection:
            return read_environments(connection, self.project, numbers)

    def last_changes(self, environment: str, group: str, names: Collection[str]) -> dict[str, Revision]:
        """For each of the variables that a revision has touched, the newest that did."""
        query = select(last_changes.c.variable, last_changes.c.revision).where(
            last_changes.c.project == self.project,
            last_changes.c.folded_environment == environment.casefold(),
            last_changes.c.group_name == group,
        )
        wanted = set(names)
        with self._transactions.reading() as connection:
            numbers = {name: number for name, number in connection.execute(query) if name in wanted}
            found = find_revisions(connection, self.project, set(numbers.values()))
        return {name: found[number] for name, number in numbers.items()}

    def add_tag(self, name: str, revision: int, author: str, now: datetime) -> Tag:
        """A tag never moves: if the name exists, this gives the existing one."""
        tag = {"project": self.project, "name": name, "revision": revision, "time": now, "author": author}
        with self._transactions.writing() as connection:
            require_revision(connection, self.project, revision)
            adding = self._transactions.backend.insert(tags).on_conflict_do_nothing().returning(tags.c.name)
            if connection.execute(adding, tag).first():
                restamp(connection, self.project)
                entry = AuditEntry(now, author, "tag", revision=revision, detail={"tag": name})
                add_entries(self._transactions.backend, connection, self.project, [entry])
            return Tag(*connection.execute(self._tags.where(tags.c.name == name)).one())

    def tag(self, name: str) -> Tag | None:
        with self._transactions.reading() as connection:
            row = connection.execute(self._tags.where(tags.c.name == name)).first()
        return Tag(*row) if row else None

    def tags(self) -> list[Tag]:
        """The newest revision's first, then by name."""
        with self._transactions.reading() as connection:
            found = [Tag(*row) for row in connection.execute(self._tags)]
        return sorted(found, key=lambda tag: (-tag.revision, tag.name))

    def _rows_of(self, number: int) -> Select[str, str]:
        return select(documents.c.path, documents.c.hash).where(
            documents.c.project == self.project,
            documents.c.anchor.in_(anchors_around(number)),
            documents.c.first_revision <= number,
            documents.c.last_revision >= number,
        )
