"""The newest revisions of a project, with what each touched. The work grows with the entries given."""

from collections import defaultdict

from sqlalchemy import ColumnElement, Connection, select

from configsvc.model.revisions import GroupVersion, LogEntry
from configsvc.store.rows import batches, find_revisions
from configsvc.store.spans import OPEN
from configsvc.store.tables import group_versions, projects, tags

_touch = group_versions.c


def read_log(
    connection: Connection, project: str, environment: str | None, group: str | None, limit: int
) -> list[LogEntry]:
    matching: list[ColumnElement[bool]] = [_touch.project == project]
    if environment is not None:
        matching.append(_touch.folded_environment == environment.casefold())
    if group is not None:
        matching.append(_touch.group_name == group)
    limit = min(max(limit, 0), OPEN)

    if environment is None and group is None:
        head = connection.scalar(select(projects.c.head).where(projects.c.name == project)) or 0
        numbers = list(range(head, max(head - limit, 0), -1))
    else:
        touching = select(_touch.revision).where(*matching).limit(limit)
        if environment is None or group is None:
            touching = touching.distinct().order_by(_touch.revision.desc())
        else:
            # The same order, but the primary key has it.
            touching = touching.order_by(_touch.version.desc())
        numbers = list(connection.scalars(touching))

    versions: defaultdict[int, list[GroupVersion]] = defaultdict(list)
    names: defaultdict[int, list[str]] = defaultdict(list)
    for batch in batches(numbers):
        touched = select(_touch.revision, _touch.environment, _touch.group_name, _touch.version)
        # Without statistics, PostgreSQL bounds an index scan by a range but not by a list.
        in_batch = _touch.revision.in_(batch) & _touch.revision.between(batch[-1], batch[0])
        for number, *version in connection.execute(touched.where(*matching, in_batch)):
            versions[number].append(GroupVersion(*version))
        tagged = select(tags.c.revision, tags.c.name).where(tags.c.project == project, tags.c.revision.in_(batch))
        for number, name in connection.execute(tagged):
            names[number].append(name)
    found = find_revisions(connection, project, numbers)
    return [LogEntry(found[n], tuple(sorted(versions[n])), tuple(sorted(names[n]))) for n in numbers]
