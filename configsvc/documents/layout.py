"""The folder layout of a workspace: which path holds which schema or values."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from configsvc.documents.contents import TOP_FOLDERS, Documents, is_document, walk
from configsvc.documents.misspelt_names import STRAY_FILE, in_another_format, misspelt_yaml, unread_file
from configsvc.model.definitions import Layer
from configsvc.model.problems import Problem, Refusal
from configsvc.model.variables import GROUP_NAME, RESERVED_GROUPS


class Place(NamedTuple):
    """Identifies one file of values: a group's, or the overrides for a job, instance, customer or customer's job."""

    environment: str
    group: str | None = None
    job: str | None = None
    instance: str | None = None
    customer: str | None = None

    @property
    def layer(self) -> Layer:
        if self.customer:
            return Layer.CUSTOMER_JOB if self.job else Layer.CUSTOMER
        if self.job:
            return Layer.INSTANCE if self.instance else Layer.JOB
        return Layer.GROUP

    @property
    def stem(self) -> str:
        """Return its path without the extension."""
        if self.customer:
            names = ["customers", self.customer, self.job]
        else:
            names = ["jobs", self.job, self.instance] if self.job else [self.group]
        return "/".join(filter(None, ["environments", self.environment, *names]))


def place_of(path: str) -> Place | None:
    """Return the Place at a path, or None if no file of values belongs there."""
    match path.rpartition(".")[0].split("/"):
        case ["environments", environment, group]:
            return Place(environment, group)
        case ["environments", environment, "jobs", job]:
            return Place(environment, job=job)
        case ["environments", environment, "jobs", job, instance]:
            return Place(environment, job=job, instance=instance)
        case ["environments", environment, "customers", customer]:
            return Place(environment, customer=customer)
        case ["environments", environment, "customers", customer, job]:
            return Place(environment, job=job, customer=customer)
    return None


def is_rollout(path: str) -> bool:
    """Return whether a rollout's document belongs at a path."""
    parts = path.split("/")
    return len(parts) == 4 and (parts[0], parts[2]) == ("environments", "rollouts")


def check_name(kind: str, name: str) -> None:
    """Refuse a new name that is not a valid file name on every operating system."""
    if not re.fullmatch(r"\w([\w. -]{0,98}\w)?", name) or is_document(name):
        hint = "Use up to 100 letters, digits and underscores, with dots, hyphens or spaces between them."
        raise Refusal(Problem("bad-name", f'"{name}" cannot be the name of this {kind}.', hint))
    if re.fullmatch(r"(CON|PRN|AUX|NUL|(COM|LPT)[0-9¹²³]) *(\..*)?", name, re.IGNORECASE):
        message = f'"{name}" cannot be the name of this {kind}: Windows reserves it for a device.'
        raise Refusal(Problem("bad-name", message, "Choose another name."))


def bad_group_name(name: str) -> Problem | None:
    if name not in RESERVED_GROUPS and re.fullmatch(GROUP_NAME, name):
        return None
    hint = f"Use letters, digits, underscores and hyphens, and none of {', '.join(RESERVED_GROUPS)}."
    return Problem("bad-name", f'"{name}" is not a valid name for a group.', hint)


class Listing(NamedTuple):
    """The documents and subfolders in one folder."""

    folder: str
    files: dict[str, str]
    """File names by their stem."""
    folders: list[str]
    problems: list[Problem]

    @property
    def names(self) -> list[str]:
        """Return the names that exist as a file or as a folder."""
        return sorted({*self.files, *self.folders})

    def path(self, name: str) -> str:
        return f"{self.folder}/{self.files.get(name, name)}"


class Layout:
    """Finds documents by listing folders. Each folder is listed on first use, and only once."""

    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        self._listings: dict[str, Listing] = {}

    def reuse(self, other: "Layout", moved: Iterable[str]) -> None:
        """Reuse the listings of another Layout, which differs only by the added and removed paths in `moved`."""
        self._listings = other._listings.copy()
        for folder in moved:
            while folder := folder.rpartition("/")[0]:
                self._listings.pop(folder, None)

    def listing(self, folder: str) -> Listing:
        if folder not in self._listings:
            self._listings[folder] = self._list(folder)
        return self._listings[folder]

    def unread_files(self, folders: Iterable[str] = TOP_FOLDERS, depth: int = 4) -> Iterator[Problem]:
        """Find the files in or below these folders that are meant as documents but have the wrong extension."""
        for listing in map(self.listing, folders if depth else ()):
            yield from (problem for problem in listing.problems if problem.code == STRAY_FILE)
            yield from self.unread_files((f"{listing.folder}/{name}" for name in listing.folders), depth - 1)

    def path(self, stem: str) -> str | None:
        """Return the path of the document with this stem, if it exists."""
        folder, _, name = stem.rpartition("/")
        listing = self.listing(folder)
        return listing.path(name) if name in listing.files else None

    def path_for(self, stem: str) -> str:
        """Return the path of the document with this stem, or the path at which it would be created."""
        return self.path(stem) or f"{stem}.yaml"

    def _list(self, folder: str) -> Listing:
        listing = Listing(folder, {}, [], [])
        others: list[str] = []
        for name in sorted(self._documents.entries(folder)):
            if is_document(name):
                stem = name.rpartition(".")[0]
                if (first := listing.files.setdefault(stem, name)) != name:
                    message = f"{first} and {name} are the same document."
                    listing.problems.append(Problem("duplicate-file", message, "Keep one.", f"{folder}/{name}"))
            elif not name.startswith("."):
                (listing.folders if name.endswith("/") else others).append(name.removesuffix("/"))
        if others:
            listing.problems.extend(self._misnamed(listing, others))
        return listing

    def _misnamed(self, listing: Listing, names: list[str]) -> Iterator[Problem]:
        """Find misnamed documents among these files. A file that a document refers to is not misnamed."""
        place = place_of(f"{listing.folder}/name.yaml")
        schemas = place and ("schemas" if place.group else "schemas/jobs" if place.job == "name" else None)
        missing = {*listing.folders, *(self.listing(schemas).files if schemas else ())} - {*listing.files}
        for name in names:
            meant = misspelt_yaml(name)
            if meant or ((meant := in_another_format(name, missing)) and not self._is_mentioned(name)):
                yield unread_file(f"{listing.folder}/{name}", meant)

    def _is_mentioned(self, name: str) -> bool:
        wanted = name.encode(errors="replace")
        at = bisect_left(self._after_slashes, wanted)
        return any(text.startswith(wanted) for text in self._after_slashes[at : at + 1])

    @cached_property
    def _after_slashes(self) -> list[bytes]:
        """Return, sorted, the text after each slash in the documents, up to the next slash or line end."""
        contents = map(self._documents.read, walk(self._documents))
        return sorted({text for content in contents for text in re.findall(rb"/([^/\n]*)", content)})
