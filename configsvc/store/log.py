"""The newest revisions of a project, and what each touched. The work grows with what is given."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from sqlalchemy import ColumnElement, Connection, func, select

from configsvc.model.access import Grant
from configsvc.model.revisions import Extent, GroupVersion, LogEntry
from configsvc.store.rows import batches, find_revisions
from configsvc.store.spans import OPEN
from configsvc.store.tables import group_versions, projects, revisions, tags

_touch = group_versions.c


class Log:
    """What touched an environment and a group, where these are given, as far as a scope takes it in."""

    def __init__(
        self, connection: Connection, project: str, environment: str | None, group: str | None, within: Grant
    ) -> None:
        self._connection = connection
        self._project = project
        self._group = group
        self._is_scoped = within.is_scoped
        self._environments = {name.casefold() for name in within.environments}
        self._matching = [_touch.project == project]
        if environment is not None:
            if not within.covers(environment):
                self._matching.append(_touch.folded_environment.in_(self._environments))
            self._environments = {environment.casefold()}
        if group is not None:
            self._matching.append(_touch.group_name == group)
        if within.jobs:
            own = _touch.group_name.in_([f"jobs/{job}" for job in within.jobs])
            self._matching.append(own | ~_touch.group_name.startswith("jobs/"))

    def entries(self, limit: int, with_versions: bool, chosen: list[int] | None = None) -> list[LogEntry]:
        numbers = self._newest(min(max(limit, 0), OPEN)) if chosen is None else chosen
        versions: defaultdict[int, list[GroupVersion]] = defaultdict(list)
        touched = select(_touch.revision, _touch.environment, _touch.group_name, _touch.version)
        for rows in self._rows_of(numbers if with_versions else ()):
            for number, *version in self._connection.execute(touched.where(*rows)):
                versions[number].append(GroupVersion(*version))
        names: defaultdict[int, list[str]] = defaultdict(list)
        tagged = select(tags.c.revision, tags.c.name).where(tags.c.project == self._project)
        for batch in batches(numbers):
            for number, name in self._connection.execute(tagged.where(tags.c.revision.in_(batch))):
                names[number].append(name)
        found = find_revisions(self._connection, self._project, numbers)
        return [LogEntry(found[n], tuple(sorted(versions[n])), tuple(sorted(names[n]))) for n in numbers]

    def extents(self, numbers: Collection[int], named: int) -> dict[int, Extent]:
        """Each names its first so many groups."""
        environments: defaultdict[int, list[str]] = defaultdict(list)
        groups: defaultdict[int, list[str]] = defaultdict(list)
        for rows in self._rows_of(numbers):
            for column, found in ((_touch.environment, environments), (_touch.group_name, groups)):
                query = select(_touch.revision, column).distinct().where(*rows, column != "")
                for number, name in self._connection.execute(query).all():
                    found[number].append(name)
        return {
            n: Extent(tuple(sorted(environments[n])), tuple(sorted(groups[n])[:named]), len(groups[n])) for n in numbers
        }

    def _newest(self, limit: int) -> list[int]:
        touching = select(_touch.revision).where(*self._matching).limit(limit)
        if self._environments and self._group is not None:
            # The same order, but the primary key has it.
            touching = touching.order_by(_touch.version.desc())
        else:
            touching = touching.distinct().order_by(_touch.revision.desc())
        if self._environments:
            # An index has each environment's revisions in order, but not those of several.
            queries = [touching.where(_touch.folded_environment == name) for name in self._environments]
        elif self._group is not None:
            queries = [touching]
        elif self._is_scoped:
            number = revisions.c.number
            is_seen = select(_touch.revision).where(*self._matching, _touch.revision == number).exists()
            queries = [
                select(number).where(revisions.c.project == self._project, is_seen).order_by(number.desc()).limit(limit)
            ]
        else:
            head = self._connection.scalar(select(projects.c.head).where(projects.c.name == self._project)) or 0
            return list(range(head, max(head - limit, 0), -1))
        return sorted({n for query in queries for n in self._connection.scalars(query)}, reverse=True)[:limit]

    def _rows_of(self, numbers: Collection[int]) -> Iterator[list[ColumnElement[bool]]]:
        where = [_touch.folded_environment.in_(self._environments)] if self._environments else []
        for batch in batches(sorted(numbers)):
            # Without statistics, PostgreSQL bounds an index scan by a range but not by a list.
            yield [*self._matching, *where, _touch.revision.in_(batch), _touch.revision.between(batch[0], batch[-1])]


def read_environments(connection: Connection, project: str, numbers: Collection[int]) -> dict[int, set[str]]:
    """The environments that each revision touched, casefolded. It reads one row of each, however many there are."""
    name = _touch.folded_environment
    # Neither database can skip through an index for DISTINCT, so this steps from each name to the next.
    names = select(func.min(name).label("name")).cte("names", recursive=True)
    following = select(func.min(name)).where(name > names.c.name).scalar_subquery()
    names = names.union_all(select(following).where(names.c.name.is_not(None)))
    number = revisions.c.number
    since = select(func.min(_touch.revision)).where(
        name == names.c.name, _touch.project == project, _touch.revision >= number
    )
    is_touched = since.correlate(names, revisions).scalar_subquery() == number
    query = select(number, names.c.name).join_from(revisions, names, is_touched)
    found: dict[int, set[str]] = {number: set() for number in numbers}
    for batch in batches(numbers):
        for touching, environment in connection.execute(query.where(revisions.c.project == project, number.in_(batch))):
            found[touching].add(environment)
    return found
