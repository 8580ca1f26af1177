"""A subset of a project: a Snapshot that lists only some of the groups, jobs and customers.

Validating or comparing a subset is fast. Documents outside it are still parsed if a member refers to them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from configsvc.documents.contents import InMemory
from configsvc.documents.layout import Listing, Place, place_of
from configsvc.documents.schemas import Schema
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_reader import NO_SETTINGS, Settings
from configsvc.documents.views import SnapshotView


class Owner(NamedTuple):
    """The group, job or customer that a document belongs to.

    A customer's file for a job has both a customer and a job. An environment's own file has no owner.
    """

    group: str | None = None
    job: str | None = None
    customer: str | None = None

    def schema(self, snapshot: Snapshot) -> Schema | None:
        return snapshot.job(self.job) if self.job else snapshot.group(self.group or "")


class Members(NamedTuple):
    """The names of the groups, jobs and customers in a subset."""

    groups: set[str]
    jobs: set[str]
    customers: set[str]

    def add(self, owner: Owner) -> None:
        for names, name in zip(self, owner, strict=True):
            names.update(filter(None, [name]))


def owner_of(path: str) -> Owner:
    match path.rpartition(".")[0].split("/"):
        case ["schemas", group]:
            return Owner(group)
        case ["schemas", "jobs", job]:
            return Owner(job=job)
    return Owner(place.group, place.job, place.customer) if (place := place_of(path)) else Owner()


def jobs_of(paths: Iterable[str]) -> set[str]:
    return {job for path in paths if (job := owner_of(path).job)}


class Paths:
    """Finds the documents that belong to groups, jobs or customers in any of the given Snapshots."""

    def __init__(self, sides: Sequence[Snapshot]) -> None:
        self._sides = sides

    def of_groups(self, groups: Collection[str]) -> set[str]:
        return _files([*self._listings("schemas"), *self._in_environments("")], groups)

    def of_jobs(self, jobs: Collection[str]) -> set[str]:
        overrides = self._in_environments("/jobs")
        found = _files([*self._listings("schemas/jobs"), *overrides], jobs)
        for folder in {f"{listing.folder}/{job}" for listing in overrides for job in _folders(listing, jobs)}:
            found.update(listing.path(instance) for listing in self._listings(folder) for instance in listing.files)
        return found.union(*(self._customer_files_by_job.get(job, ()) for job in jobs))

    def customers(self) -> set[str]:
        return {name for listing in self._in_environments("/customers") for name in (*listing.files, *listing.folders)}

    def customers_of_jobs(self, jobs: Collection[str]) -> set[str]:
        """Return the customers that have a file for one of these jobs."""
        paths = (path for job in jobs for path in self._customer_files_by_job.get(job, ()))
        return {customer for path in paths if (customer := owner_of(path).customer)}

    @cached_property
    def _customer_files_by_job(self) -> dict[str, set[str]]:
        """Map each job to the files in which customers override it."""
        found = defaultdict(set)
        for folder in {
            f"{each.folder}/{name}" for each in self._in_environments("/customers") for name in each.folders
        }:
            for listing in self._listings(folder):
                for job in listing.files:
                    found[job].add(listing.path(job))
        return found

    def _listings(self, folder: str) -> list[Listing]:
        return [side.layout.listing(folder) for side in self._sides]

    def _in_environments(self, folder: str) -> list[Listing]:
        return [
            side.layout.listing(f"environments/{name}{folder}")
            for side in self._sides
            for name in side.environment_names.values()
        ]


class Subset(SnapshotView):
    def __init__(self, whole: Snapshot, members: Members, only_names: Collection[str] = ()) -> None:
        """The customers in `only_names` exist, but their files count as empty and are not parsed."""
        paths, environments = Paths([whole]), whole.layout.listing("environments")
        customers = [whole.layout.listing(f"environments/{name}/customers") for name in environments.folders]
        included = {
            *map(environments.path, environments.files),
            *paths.of_groups(members.groups),
            *paths.of_jobs(members.jobs),
            *_files(customers, members.customers),
        }
        folders = [f"environments/{name}/" for name in environments.folders]
        folders += [f"{each.folder}/{name}/" for each in customers for name in _folders(each, members.customers)]
        contents = {path: whole.contents[path] for path in included} | dict.fromkeys(folders, b"")
        super().__init__(whole, InMemory(contents))
        self._members = members
        self._only_names = only_names

    @property
    def whole(self) -> Snapshot:
        return self._whole

    def settings(self, place: Place) -> Settings:
        return NO_SETTINGS if place.customer in self._only_names else self._whole.settings(place)

    def file_settings(self, place: Place) -> Settings:
        return NO_SETTINGS if place.customer in self._only_names else self._whole.file_settings(place)

    def with_secrets(self, names: Iterable[str]) -> Snapshot:
        whole = self._whole.with_secrets(names)
        return self if whole is self._whole else Subset(whole, self._members, self._only_names)


def _files(listings: Iterable[Listing], names: Collection[str]) -> set[str]:
    return {listing.path(name) for listing in listings for name in names if name in listing.files}


def _folders(listing: Listing, names: Collection[str]) -> list[str]:
    return [name for name in listing.folders if name in names]
