"""Read and write a project's revisions, tags and git sources. A revision is written atomically, and never changes.

No result contains anything from another project. Times must have a time zone, and are returned in UTC.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from itertools import chain, islice
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, bindparam, func, or_, select

from configsvc.db.access import renew_stamp
from configsvc.db.audit import add_entries
from configsvc.db.commits import Writer
from configsvc.db.queries import (
    OPEN,
    REVISIONS,
    anchors_around,
    batches,
    find_revision,
    find_revisions,
    require_revision,
)
from configsvc.db.revision_times import number_at
from configsvc.db.tables import (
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
from configsvc.db.transactions import Transactions
from configsvc.model.access import OWNER, AuditEntry, Grant
from configsvc.model.revisions import (
    Authorship,
    FormerName,
    GroupVersion,
    LogEntry,
    Revision,
    RevisionSummary,
    Tag,
    Touched,
)

_versions = group_versions.c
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
        """Return the revision that was the head at a time, allowing for revisions dated by a wrong clock."""
        with self._transactions.reading() as connection:
            number = number_at(connection, self.project, time, self._transactions.now())
            return find_revision(connection, self.project, number)

    def tree(self, number: int) -> dict[str, str]:
        """Return each document's hash by path, unordered. Revision 0 is empty, and an unknown one is refused."""
        if number == 0:
            return {}
        with self._transactions.reading() as connection:
            require_revision(connection, self.project, number)
            return dict(connection.execute(self._documents_in(number)).all())

    def changes(self, old: int, new: int) -> dict[str, str | None]:
        """Return the new hash of each path that differs between two revisions, with None for a removed document."""

        def only_in(number: int, other: int) -> Select[str, str]:
            is_outside = documents.c.first_revision > other if other < number else documents.c.last_revision < other
            return self._documents_in(number).where(is_outside)

        with self._transactions.reading() as connection:
            gone: dict[str, str | None] = dict.fromkeys(connection.scalars(only_in(old, new)))
            return gone | dict(connection.execute(only_in(new, old)).all())

    def versions(self, paths: Collection[str], until: int = OPEN) -> dict[str, list[Version]]:
        """Return the versions of each of these documents up to a revision, newest first."""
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
        """Map each revision that touched one of these groups (any, if None) to its casefolded environments."""
        row = group_versions.c
        query = select(row.revision, row.folded_environment).distinct().where(row.project == self.project)
        queries = [query] if groups is None else [query.where(row.group_name.in_(some)) for some in batches(groups)]
        found: dict[int, set[str]] = {}
        with self._transactions.reading() as connection:
            for number, environment in chain.from_iterable(map(connection.execute, queries)):
                found.setdefault(number, set()).add(environment)
        return found

    def secrets(self) -> frozenset[str]:
        """Return the variables that any revision has marked secret, under every name that they have had."""
        with self._transactions.reading() as connection:
            return frozenset(connection.scalars(select(secrets.c.variable).where(secrets.c.project == self.project)))

    def contents(self, hashes: Collection[str]) -> dict[str, bytes]:
        """Return the documents' contents by hash. A hash that this project never stored is left out."""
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
        """Durably write the revision after `parent`. Return None if the head is not `parent`.

        The parent of the first revision is 0. A content of None deletes the path.
        """
        with self._transactions.writing() as connection:
            writer = Writer(self._transactions.backend, connection, self.project)
            return writer.commit(parent, changes, authorship, touched, now, source)

    def add_source(self, commit: str, revision: int) -> None:
        """Record that a git commit holds exactly this revision's documents. The highest such revision is kept."""
        with self._transactions.writing() as connection:
            require_revision(connection, self.project, revision)
            Writer(self._transactions.backend, connection, self.project).add_source(commit, revision)

    def sources(self, after: int) -> dict[str, int]:
        """Return the revision of each git commit, for revisions later than `after`."""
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
        former: Collection[FormerName] = (),
    ) -> list[LogEntry]:
        """List revisions, newest first. A filter or a scope selects the revisions and group versions that match.

        If `among` is given, those revisions are listed instead. `former` has the group's earlier names.
        """
        numbers = None if among is None else list(islice(among, max(limit, 0)))
        with self._transactions.reading() as connection:
            return _LogQuery(connection, self.project, environment, group, within, former).entries(
                limit, with_versions, numbers
            )

    def summaries(
        self,
        environment: str | None,
        group: str | None,
        within: Grant,
        numbers: Collection[int],
        named: int,
        former: Collection[FormerName] = (),
    ) -> dict[int, RevisionSummary]:
        """Summarize the group versions that `log` would return for each of these revisions."""
        with self._transactions.reading() as connection:
            return _LogQuery(connection, self.project, environment, group, within, former).summaries(numbers, named)

    def environments_of(self, numbers: Collection[int]) -> dict[int, set[str]]:
        """Return the casefolded environments that each revision touched."""
        with self._transactions.reading() as connection:
            return _read_environments(connection, self.project, numbers)

    def last_changes(self, environment: str, group: str, names: Collection[str]) -> dict[str, Revision]:
        """Return the newest revision that changed each of these variables, if any did."""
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
        """Add a tag. Tags never move: if the name exists, return the existing tag."""
        tag = {"project": self.project, "name": name, "revision": revision, "time": now, "author": author}
        with self._transactions.writing() as connection:
            require_revision(connection, self.project, revision)
            adding = self._transactions.backend.insert(tags).on_conflict_do_nothing().returning(tags.c.name)
            if connection.execute(adding, tag).first():
                renew_stamp(connection, self.project)
                entry = AuditEntry(now, author, "tag", revision=revision, detail={"tag": name})
                add_entries(self._transactions.backend, connection, self.project, [entry])
            return Tag(*connection.execute(self._tags.where(tags.c.name == name)).one())

    def tag(self, name: str) -> Tag | None:
        with self._transactions.reading() as connection:
            row = connection.execute(self._tags.where(tags.c.name == name)).first()
        return Tag(*row) if row else None

    def tags(self) -> list[Tag]:
        """List the tags, those of the newest revision first and then by name."""
        with self._transactions.reading() as connection:
            found = [Tag(*row) for row in connection.execute(self._tags)]
        return sorted(found, key=lambda tag: (-tag.revision, tag.name))

    def _documents_in(self, number: int) -> Select[str, str]:
        return select(documents.c.path, documents.c.hash).where(
            documents.c.project == self.project,
            documents.c.anchor.in_(anchors_around(number)),
            documents.c.first_revision <= number,
            documents.c.last_revision >= number,
        )


class _LogQuery:
    """Finds the revisions that touched an environment and a group, within a scope. The work grows with the result."""

    def __init__(
        self,
        connection: Connection,
        project: str,
        environment: str | None,
        group: str | None,
        within: Grant,
        former: Collection[FormerName],
    ) -> None:
        self._connection = connection
        self._project = project
        self._group = group
        self._was_renamed = bool(former)
        self._is_scoped = within.is_scoped
        self._environments = {name.casefold() for name in within.environments}
        self._matching = [_versions.project == project]
        if environment is not None:
            if not within.covers(environment):
                self._matching.append(_versions.folded_environment.in_(self._environments))
            self._environments = {environment.casefold()}
        if group is not None:
            earlier = ((_versions.group_name == name) & _versions.revision.between(a, b - 1) for name, a, b in former)
            self._matching.append(or_(_versions.group_name == group, *earlier))
        if within.jobs:
            own = _versions.group_name.in_([f"jobs/{job}" for job in within.jobs])
            self._matching.append(own | ~_versions.group_name.startswith("jobs/"))

    def entries(self, limit: int, with_versions: bool, chosen: list[int] | None = None) -> list[LogEntry]:
        numbers = self._newest(min(max(limit, 0), OPEN)) if chosen is None else chosen
        versions: defaultdict[int, list[GroupVersion]] = defaultdict(list)
        touched = select(_versions.revision, _versions.environment, _versions.group_name, _versions.version)
        for rows in self._filters(numbers if with_versions else ()):
            for number, *version in self._connection.execute(touched.where(*rows)):
                versions[number].append(GroupVersion(*version))
        names: defaultdict[int, list[str]] = defaultdict(list)
        tagged = select(tags.c.revision, tags.c.name).where(tags.c.project == self._project)
        for batch in batches(numbers):
            for number, name in self._connection.execute(tagged.where(tags.c.revision.in_(batch))):
                names[number].append(name)
        found = find_revisions(self._connection, self._project, numbers)
        return [LogEntry(found[n], tuple(sorted(names[n])), tuple(sorted(versions[n]))) for n in numbers]

    def summaries(self, numbers: Collection[int], named: int) -> dict[int, RevisionSummary]:
        """Summarize each revision, listing at most `named` of its groups."""
        environments: defaultdict[int, list[str]] = defaultdict(list)
        groups: defaultdict[int, list[str]] = defaultdict(list)
        for rows in self._filters(numbers):
            for column, found in ((_versions.environment, environments), (_versions.group_name, groups)):
                query = select(_versions.revision, column).distinct().where(*rows, column != "")
                for number, name in self._connection.execute(query).all():
                    found[number].append(name)
        return {
            n: RevisionSummary(tuple(sorted(environments[n])), tuple(sorted(groups[n])[:named]), len(groups[n]))
            for n in numbers
        }

    def _newest(self, limit: int) -> list[int]:
        touching = select(_versions.revision).where(*self._matching).limit(limit)
        if self._environments and self._group is not None and not self._was_renamed:
            # This gives the same order, and can use the primary key.
            touching = touching.order_by(_versions.version.desc())
        else:
            touching = touching.distinct().order_by(_versions.revision.desc())
        if self._environments:
            # An index has each environment's revisions in order, but not those of several.
            queries = [touching.where(_versions.folded_environment == name) for name in self._environments]
        elif self._group is not None:
            queries = [touching]
        elif self._is_scoped:
            number = revisions.c.number
            is_seen = select(_versions.revision).where(*self._matching, _versions.revision == number).exists()
            queries = [
                select(number).where(revisions.c.project == self._project, is_seen).order_by(number.desc()).limit(limit)
            ]
        else:
            head = self._connection.scalar(select(projects.c.head).where(projects.c.name == self._project)) or 0
            return list(range(head, max(head - limit, 0), -1))
        return sorted({n for query in queries for n in self._connection.scalars(query)}, reverse=True)[:limit]

    def _filters(self, numbers: Collection[int]) -> Iterator[list[ColumnElement[bool]]]:
        where = [_versions.folded_environment.in_(self._environments)] if self._environments else []
        for batch in batches(sorted(numbers)):
            # Without statistics, PostgreSQL bounds an index scan by a range but not by a list.
            yield [
                *self._matching,
                *where,
                _versions.revision.in_(batch),
                _versions.revision.between(batch[0], batch[-1]),
            ]


def _read_environments(connection: Connection, project: str, numbers: Collection[int]) -> dict[int, set[str]]:
    """Return the casefolded environments that each revision touched, reading only one row for each environment."""
    name = _versions.folded_environment
    # Neither database can skip through an index for DISTINCT, so this steps from each name to the next.
    names = select(func.min(name).label("name")).cte("names", recursive=True)
    following = select(func.min(name)).where(name > names.c.name).scalar_subquery()
    names = names.union_all(select(following).where(names.c.name.is_not(None)))
    number = revisions.c.number
    since = select(func.min(_versions.revision)).where(
        name == names.c.name, _versions.project == project, _versions.revision >= number
    )
    is_touched = since.correlate(names, revisions).scalar_subquery() == number
    query = select(number, names.c.name).join_from(revisions, names, is_touched)
    found: dict[int, set[str]] = {number: set() for number in numbers}
    for batch in batches(numbers):
        for touching, environment in connection.execute(query.where(revisions.c.project == project, number.in_(batch))):
            found[touching].add(environment)
    return found
