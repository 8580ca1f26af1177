"""Validate and compare an edit by looking only at the part that it can reach. Errors elsewhere may go unseen."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from configsvc.documents.layout import place_of
from configsvc.documents.snapshot import Snapshot
from configsvc.model import limits
from configsvc.model.problems import Problem
from configsvc.model.progress import Progress, silently
from configsvc.model.variables import JOB, group_of
from configsvc.resolve.validate import validate
from configsvc.review.scope.dependencies import DependencyIndex
from configsvc.review.scope.subset import Owner, Subset, owner_of


class Affected(NamedTuple):
    """Two Snapshots that compare, environment with same environment, as the whole ones do."""

    old: Snapshot
    new: Snapshot
    groups: set[str] | None = None
    """Those that the edit can reach. None if the Snapshots are whole."""
    whole: Snapshot | None = None
    """The project that `new` is a part of."""

    def problems(
        self, environments: Collection[str] = (), progress: Progress = silently, strict: bool = True
    ) -> list[Problem]:
        """Every error that the edit brings to these environments or to all, and the warnings of what it reaches."""
        found = validate(self.new, environments, progress=progress, strict=strict, whole=self.whole)
        if self.groups is None:
            return found
        reached = {JOB, *self.groups}
        return [p for p in found if not (p.warning and p.variable and group_of(p.variable) not in reached)]


def narrowed(old: Snapshot, new: Snapshot) -> Affected:
    bearings = DependencyIndex(old, new)
    if not (is_local(old, new, bearings.changed) and _is_within_limits(new)):
        # New ones, so that the caller's do not come to hold a whole parsed project.
        return Affected(Snapshot(old.documents, old.secrets), Snapshot(new.documents, new.secrets))
    edited = bearings.edited()
    reached = bearings.reached_from(edited)
    # A context that begins to read a distinct variable may bring a value of it that no context had before.
    read = bearings.needed_by(reached._replace(jobs=edited.jobs))[0].groups - reached.groups
    if distinct := {name for name in read if _has_distinct(new, name)}:
        reached = bearings.reached_from(edited._replace(groups=edited.groups | distinct))
    members, _ = bearings.needed_by(reached)
    return Affected(Subset(old, members), Subset(new, members), reached.groups, new)


def is_local(old: Snapshot, new: Snapshot, changed: Iterable[str]) -> bool:
    """Whether the environments stay as they are, and each document is a known group's, job's or customer's."""
    return old.environment_names == new.environment_names and all(_is_in_place(new, path) for path in changed)


def _is_in_place(side: Snapshot, path: str) -> bool:
    owner, place = owner_of(path), place_of(path)
    if owner == Owner() or (place and place.environment not in side.environment_names.values()):
        return False
    return path not in side.contents or (
        (owner.group is None or owner.group in side.group_names)
        and (owner.job is None or owner.job in side.job_names)
        and not side.layout.listing(path.rpartition("/")[0]).problems
    )


def _has_distinct(side: Snapshot, name: str) -> bool:
    group = side.group(name)
    return group is not None and any(variable.distinct for variable in group.variables.values())


def _is_within_limits(side: Snapshot) -> bool:
    sizes = list(map(len, side.contents.values()))
    return len(sizes) <= limits.REVISION_DOCUMENTS and sum(sizes) <= limits.REVISION_BYTES
